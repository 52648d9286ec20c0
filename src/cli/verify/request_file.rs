//! A request in an `.http` file, as the HTTP clients of VS Code and JetBrains read it.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Uri,
    header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING},
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::placeholders::{Filler, FreshValues, Secrets};
use crate::{config::read_text, content::has_media_type};

const NOT_IN_A_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const MAX_INCLUDED: u64 = 64 << 20;

/// With its number. Errors give that and never the text, which may hold a secret.
type Line = (usize, String);

pub struct RequestFile {
    pub path: PathBuf,
    variables: Vec<(String, String)>,
    /// The request's first line.
    start: Line,
    headers: Vec<Line>,
    body: Vec<Line>,
}

impl RequestFile {
    /// Adds the secrets that the file uses to `secrets`.
    pub fn read(path: &Path, secrets: &mut Secrets) -> Result<RequestFile, String> {
        let text = read_text(path).map_err(|error| error.to_string())?;
        let file = RequestFile::parse(path, &text)?;
        file.fill_noting(&FreshValues::new(), secrets)?;
        Ok(file)
    }

    fn parse(path: &Path, text: &str) -> Result<RequestFile, String> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (mut variables, mut lines, mut has_ended) = (Vec::new(), Vec::<Line>::new(), false);
        for (number, line) in (1..).zip(text.lines()) {
            let (trimmed, is_inside) = (line.trim(), !lines.is_empty() && !has_ended);
            let definition = trimmed.strip_prefix('@').and_then(|rest| rest.split_once('=')).filter(|_| !is_inside);
            match definition {
                Some((name, value)) => variables.push((name.trim().into(), value.trim().into())),
                _ if trimmed.starts_with("###") => has_ended = !lines.is_empty(),
                _ if trimmed.starts_with('#') || trimmed.starts_with("//") || trimmed.is_empty() && !is_inside => {}
                _ if has_ended => {
                    return Err(format!(
                        "{}:{number}: a second request begins; give each its own file",
                        path.display()
                    ));
                }
                _ => lines.push((number, line.into())),
            }
        }

        let mut lines = lines.into_iter().peekable();
        let mut start = lines.next().ok_or_else(|| {
            format!("{}: it has no request; begin one with a line such as POST /charges", path.display())
        })?;
        // A long URL goes on over the next lines.
        while let Some((_, more)) = lines.next_if(|(_, line)| line.trim_start().starts_with(['?', '&', '/'])) {
            start.1 = format!("{}{}", start.1.trim_end(), more.trim());
        }
        let is_blank = |(_, line): &Line| line.trim().is_empty();
        let headers = lines.by_ref().take_while(|line| !is_blank(line)).collect();
        // JetBrains puts a script for the response, and a link to a saved one, after the body.
        let is_for_editor = |line: &str| ["> ", ">> ", ">>! ", "<> "].iter().any(|mark| line.starts_with(mark));
        let mut body = Vec::from_iter(lines.skip_while(is_blank).take_while(|(_, line)| !is_for_editor(line)));
        while body.pop_if(|line| is_blank(line)).is_some() {}
        Ok(RequestFile { path: path.into(), variables, start, headers, body })
    }

    pub fn fill(&self, fresh: &FreshValues) -> Result<Request<Bytes>, String> {
        self.fill_noting(fresh, &mut Secrets::default())
    }

    fn fill_noting(&self, fresh: &FreshValues, secrets: &mut Secrets) -> Result<Request<Bytes>, String> {
        let mut filler = Filler { fresh, variables: HashMap::new(), secrets };
        for (name, value) in &self.variables {
            let value = filler.fill(value);
            filler.variables.insert(name, value);
        }
        let at = |number: usize| move |cause: String| format!("{}:{number}: {cause}", self.path.display());

        let (number, start) = &self.start;
        let mut request = filler.fill(start).and_then(|start| request_line(&start)).map_err(at(*number))?;
        let implied = std::mem::take(request.headers_mut());
        for (number, line) in &self.headers {
            let (name, value) = filler.fill(line).and_then(|line| header(&line)).map_err(at(*number))?;
            request.headers_mut().try_append(name, value).map_err(|error| at(*number)(error.to_string()))?;
        }
        for (name, value) in &implied {
            request.headers_mut().entry(name).or_insert(value.clone());
        }
        // Placeholders have changed the length.
        request.headers_mut().remove(CONTENT_LENGTH);
        request.headers_mut().remove(TRANSFER_ENCODING);

        let mut lines = Vec::new();
        for (number, line) in &self.body {
            lines.push(self.body_line(line, &mut filler).map_err(at(*number))?);
        }
        *request.body_mut() = joined(&lines, request.headers()).into();
        Ok(request)
    }

    /// A line such as `< ./photo.png` stands for that file.
    fn body_line(&self, line: &str, filler: &mut Filler) -> Result<Vec<u8>, String> {
        let Some(name) = line.strip_prefix("< ").or_else(|| line.strip_prefix("<@ ")) else {
            return filler.fill(line).map(Into::into);
        };
        let (path, mut bytes) = (self.path.with_file_name(name.trim()), Vec::new());
        let read = File::open(&path).and_then(|file| file.take(MAX_INCLUDED + 1).read_to_end(&mut bytes));
        if read.map_err(|error| format!("{} cannot be read: {error}", path.display()))? as u64 > MAX_INCLUDED {
            return Err(format!("{} is larger than {} MiB", path.display(), MAX_INCLUDED >> 20));
        }
        match String::from_utf8(bytes) {
            Ok(text) => filler.fill(text.trim_start_matches('\u{feff}')).map(Into::into),
            Err(binary) => Ok(binary.into_bytes()),
        }
    }
}

/// The request has the headers that its URL implies.
fn request_line(line: &str) -> Result<Request<Bytes>, String> {
    const EXPECTED: &str = "expected a method and a URL, such as POST /charges";
    let (method, rest) = line.trim().split_once(char::is_whitespace).ok_or(EXPECTED)?;
    if method == "curl" {
        return Err(format!("this is a curl command; {EXPECTED}, and then the headers, an empty line and the body"));
    }
    let method = Some(method.to_uppercase()).filter(|it| it.bytes().all(|letter| letter.is_ascii_alphabetic()));
    let method: Method = method.and_then(|method| method.parse().ok()).ok_or(EXPECTED)?;
    let url = rest.rsplit_once(char::is_whitespace).filter(|(_, it)| it.starts_with("HTTP/")).map_or(rest, |it| it.0);
    let url = utf8_percent_encode(url.trim(), NOT_IN_A_URL).to_string();
    let url = if url.starts_with('/') || url.contains("://") { url } else { format!("http://{url}") };
    let url: Uri = url.parse().map_err(|error| format!("the URL is not valid ({error}); {EXPECTED}"))?;

    let mut request = Request::builder().method(method).uri(url.path_and_query().map_or("/", |it| it.as_str()));
    match url.authority().map(|it| it.as_str()) {
        Some(host) if host.contains('@') => return Err("put the URL's user and password in a header".into()),
        Some(host) => request = request.header(HOST, host),
        None => {}
    }
    if url.scheme_str() == Some("https") {
        request = request.header("x-forwarded-proto", "https");
    }
    request.body(Bytes::new()).map_err(|error| error.to_string())
}

fn header(line: &str) -> Result<(HeaderName, HeaderValue), String> {
    const EXPECTED: &str =
        "expected a header such as Content-Type: application/json. An empty line must come before a body";
    let (name, value) = line.split_once(':').ok_or(EXPECTED)?;
    let (name, value) = (name.trim().parse::<HeaderName>().map_err(|_| EXPECTED)?, value.trim());
    let value = match value.strip_prefix("Basic ").map(str::trim).filter(|_| name == AUTHORIZATION) {
        // Editors encode a user and a password that are written out.
        Some(login) if login.contains(':') => format!("Basic {}", BASE64_STANDARD.encode(login)),
        Some(login) if login.contains(' ') => format!("Basic {}", BASE64_STANDARD.encode(login.replacen(' ', ":", 1))),
        _ => value.into(),
    };
    let value = value.try_into().map_err(|_| format!("the value of {name} has a line break or a control character"))?;
    Ok((name, value))
}

/// The line ends that the file was saved with make no difference.
fn joined(lines: &[Vec<u8>], headers: &HeaderMap) -> Vec<u8> {
    let media_type = headers.get(CONTENT_TYPE).map(|it| it.as_bytes().to_ascii_lowercase()).unwrap_or_default();
    if has_media_type(headers, "application/x-www-form-urlencoded") {
        // A long form is written with a field on each line.
        let fields = lines.iter().map(|line| line.trim_ascii()).flat_map(|line| line.split(|byte| *byte == b'&'));
        Vec::from_iter(fields.filter(|field| !field.is_empty())).join(&b'&')
    } else if media_type.starts_with(b"multipart/") {
        lines.iter().flat_map(|line| [line, b"\r\n".as_slice()].concat()).collect()
    } else {
        lines.join(&b'\n')
    }
}
