mod callers;
mod fingerprints;
mod first_sent;
mod guards;
mod headers;
mod keys;
mod paths;
mod pinned;
mod signatures;

use std::io::Write;

use http::request::Parts;

use super::*;
use crate::{
    content::{Content, tests::multipart_body},
    operation::Digest,
};

const MAX_DECODED: usize = 1 << 20;

#[derive(Clone)]
struct Sample {
    head: Parts,
    body: Vec<u8>,
    claims: Option<Claims>,
}

fn post(uri: &str) -> Sample {
    Sample { head: http::Request::post(uri).body(()).unwrap().into_parts().0, body: Vec::new(), claims: None }
}

fn typed(media_type: &str, body: impl AsRef<[u8]>) -> Sample {
    Sample { body: body.as_ref().into(), ..post("/pay").header("content-type", media_type) }
}

fn json(body: impl AsRef<[u8]>) -> Sample {
    typed("application/json", body)
}

fn form(body: impl AsRef<[u8]>) -> Sample {
    typed("application/x-www-form-urlencoded", body)
}

fn multipart(boundary: &str, fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> Sample {
    typed(&format!("multipart/form-data; boundary={boundary}"), multipart_body(boundary, fields))
}

fn selectors(list: &[&str]) -> Vec<Selector> {
    list.iter().map(|selector| selector.parse().unwrap()).collect()
}

impl Sample {
    fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Sample {
        self.head.headers.append(name.parse::<http::HeaderName>().unwrap(), value.as_ref().try_into().unwrap());
        self
    }

    fn gzipped(self, level: u32, file_name: &str) -> Sample {
        let mut encoder =
            flate2::GzBuilder::new().filename(file_name).write(Vec::new(), flate2::Compression::new(level));
        encoder.write_all(&self.body).unwrap();
        Sample { body: encoder.finish().unwrap(), ..self }.header("content-encoding", "gzip")
    }

    fn read<T>(&self, read: impl FnOnce(&RequestView, &Content) -> T) -> T {
        let target = RouteTarget {
            path: normalize(self.head.uri.path()).into(),
            parameters: vec![("id".into(), "a%20b".into())],
        };
        let content = Content::new(&self.head.headers, &self.body, MAX_DECODED);
        read(
            &RequestView { content: Some(&content), ..RequestView::new(&self.head, &target, self.claims.as_ref()) },
            &content,
        )
    }

    fn fingerprint(&self) -> Digest {
        self.fingerprint_by(&FingerprintRules::default())
    }

    fn fingerprint_by(&self, rules: &FingerprintRules) -> Digest {
        self.read(|message, content| rules.fingerprint(message, content))
    }

    fn key(&self, list: &[&str]) -> Result<Option<Key>, KeyInvalid> {
        self.read(|message, _| Key::read(&selectors(list), message))
    }

    fn caller(&self) -> Caller {
        self.caller_by(&CallerRule::Auto, &CallerRule::Auto).unwrap()
    }

    fn caller_by(&self, scope: &CallerRule, credentials: &CallerRule) -> Result<Caller, CallerUnknown> {
        let rules = CallerRules { scope, credentials, is_signed: false, other_headers: &[] };
        self.read(|message, _| Caller::identify(&rules, false, message))
    }

    fn bearing(self, claims: &str) -> Sample {
        let payload = base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, claims);
        self.header("authorization", format!("Bearer e30.{payload}.c2ln"))
    }
}
