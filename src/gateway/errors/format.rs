//! Writes the gateway's own errors in the client's protocol: problem details, a page, SOAP, JSON-RPC or GraphQL.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
    request::Parts,
};
use quick_xml::escape::escape;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    page::page,
    problem::{Problem, ProblemFields},
};
use crate::{
    config::ErrorProtocol,
    content::{Content, has_media_type, json},
    rules::MAX_ECHOED,
    transport::{Body, tokens},
};

const SOAP_11: &str = "http://schemas.xmlsoap.org/soap/envelope/";
const SOAP_12: &str = "http://www.w3.org/2003/05/soap-envelope";
/// In the range that JSON-RPC leaves to servers. MCP's libraries use its other end for errors of their own.
const JSON_RPC_ERROR: i32 = -32099;

pub enum ErrorFormat {
    Problem,
    Page,
    Soap11,
    Soap12,
    /// With the request's `id`, as it was written.
    JsonRpc(Option<String>),
    GraphQl,
}

impl ErrorFormat {
    pub fn of(protocol: ErrorProtocol, head: &Parts, content: Option<&Content>) -> ErrorFormat {
        match protocol {
            ErrorProtocol::Problem if is_browser(&head.headers) => ErrorFormat::Page,
            ErrorProtocol::Problem => ErrorFormat::Problem,
            ErrorProtocol::Soap => match content.and_then(|it| it.xml()?.root_namespace()).as_deref() {
                Some(SOAP_11) => ErrorFormat::Soap11,
                Some(SOAP_12) => ErrorFormat::Soap12,
                _ if has_media_type(&head.headers, "application/soap+xml") => ErrorFormat::Soap12,
                _ => ErrorFormat::Soap11,
            },
            ErrorProtocol::Jsonrpc => ErrorFormat::JsonRpc(content.and_then(request_id)),
            ErrorProtocol::Graphql => ErrorFormat::GraphQl,
        }
    }

    pub fn respond(&self, problem: &Problem) -> Response<Body> {
        let (status, fields) = (problem.code.status(), problem.fields());
        // A SOAP client takes a sender's fault to mean "correct the message", which is not so of these four.
        let is_senders_fault = status.is_client_error() && !matches!(status.as_u16(), 409 | 410 | 412 | 429);
        let (status, media_type, body) = match self {
            ErrorFormat::Problem => (status, "application/problem+json", problem_details(&fields)),
            ErrorFormat::Page => (status, "text/html; charset=utf-8", page(problem)),
            ErrorFormat::Soap11 => {
                (StatusCode::INTERNAL_SERVER_ERROR, "text/xml; charset=utf-8", soap_11_fault(&fields, is_senders_fault))
            }
            ErrorFormat::Soap12 => {
                let status = if is_senders_fault { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR };
                (status, "application/soap+xml; charset=utf-8", soap_12_fault(&fields, is_senders_fault))
            }
            ErrorFormat::JsonRpc(id) => {
                let error = json!({"code": JSON_RPC_ERROR, "message": fields.detail, "data": fields});
                let id = id.as_deref().unwrap_or("null");
                (status, "application/json", format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#))
            }
            ErrorFormat::GraphQl => {
                let errors = json!({"errors": [{"message": fields.detail, "extensions": fields}]});
                (status, "application/json", errors.to_string())
            }
        };
        let mut response = Response::new(Bytes::from(body).into());
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        problem.add_headers(response.headers_mut());
        response
    }
}

/// Browsers put `text/html` first. So does Java's oldest client, which gives itself away by a bare `*`.
fn is_browser(headers: &HeaderMap) -> bool {
    tokens(headers, &ACCEPT).next() == Some("text/html")
        && !tokens(headers, &ACCEPT).any(|accepted| accepted.starts_with("*;"))
}

fn request_id(content: &Content) -> Option<String> {
    let id = json::written_at(content.decoded().ok()?, &"/id".parse().ok()?)?;
    str::from_utf8(id).ok().filter(|id| id.len() <= MAX_ECHOED).map(str::to_owned)
}

fn problem_details(fields: &ProblemFields) -> String {
    #[derive(Serialize)]
    struct ProblemDetails<'a> {
        #[serde(flatten)]
        fields: &'a ProblemFields<'a>,
        /// For SDKs that look only here.
        error: Value,
    }

    let error = json!({"code": fields.code, "message": fields.detail});
    serde_json::to_string(&ProblemDetails { fields, error }).unwrap_or_default()
}

fn soap_11_fault(fields: &ProblemFields, is_senders_fault: bool) -> String {
    let (code, reason) = (if is_senders_fault { "Client" } else { "Server" }, escape(fields.detail));
    let detail = elements(fields);
    let fault =
        format!("<faultcode>soap:{code}</faultcode><faultstring>{reason}</faultstring><detail>{detail}</detail>");
    envelope(SOAP_11, &fault)
}

fn soap_12_fault(fields: &ProblemFields, is_senders_fault: bool) -> String {
    let (code, reason) = (if is_senders_fault { "Sender" } else { "Receiver" }, escape(fields.detail));
    let fault = format!(
        "<soap:Code><soap:Value>soap:{code}</soap:Value></soap:Code>\
         <soap:Reason><soap:Text xml:lang=\"en\">{reason}</soap:Text></soap:Reason><soap:Detail>{}</soap:Detail>",
        elements(fields)
    );
    envelope(SOAP_12, &fault)
}

fn envelope(namespace: &str, fault: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<soap:Envelope xmlns:soap=\"{namespace}\">\
         <soap:Body><soap:Fault>{fault}</soap:Fault></soap:Body></soap:Envelope>\n"
    )
}

fn elements(fields: &ProblemFields) -> String {
    let element = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        format!("<{name}>{}</{name}>", escape(text))
    };
    json!(fields).as_object().into_iter().flatten().map(element).collect()
}
