//! Whole stories, from a client's request to the backend, on paused time and the store in memory.

mod deliveries;
mod operators;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use metrics_exporter_prometheus::PrometheusBuilder;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    io::duplex,
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::{
    admin::Admin,
    config::{Config, Origin, Source},
    gateway,
    gateway::{Gateway, Peer},
    ledger::Ledger,
    recovery,
    testing::Memory,
    transport::{Body, Stream},
    upstream::Connector,
};

const SECOND: Duration = Duration::from_secs(1);
const ALICE: &str = "Bearer alice-secret";
/// In place of a status.
const HANG_UP: u16 = 0;

#[derive(Clone)]
struct Call {
    method: Method,
    key: String,
    headers: HeaderMap,
    body: Bytes,
    at: Instant,
}

/// It takes a tenth of a second over each call.
#[derive(Clone)]
struct Backend {
    calls: Arc<Mutex<Vec<Call>>>,
    status_for: Arc<Mutex<StatusFor>>,
}

type StatusFor = Box<dyn FnMut(&Call) -> u16 + Send>;

struct Node {
    gateway: Arc<Gateway>,
    store: Arc<Memory>,
    backend: Backend,
    background: JoinHandle<()>,
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    json: Value,
}

impl Backend {
    fn answers(&self, status_for: impl FnMut(&Call) -> u16 + Send + 'static) {
        *self.status_for.lock() = Box::new(status_for);
    }

    /// These statuses, and then 201.
    fn script<const N: usize>(&self, statuses: [u16; N]) {
        let mut statuses = statuses.into_iter();
        self.answers(move |_| statuses.next().unwrap_or(201));
    }

    fn deliveries(&self) -> Vec<Call> {
        self.calls.lock().iter().filter(|call| call.method == Method::POST).cloned().collect()
    }

    fn keys(&self) -> Vec<String> {
        self.deliveries().into_iter().map(|call| call.key).collect()
    }

    async fn answer(self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, &'static str> {
        let (head, body) = request.into_parts();
        let key = head.headers.get("idempotency-key").map_or("", |key| key.to_str().unwrap()).into();
        let body = body.collect().await.unwrap().to_bytes();
        let call = Call { method: head.method, key, headers: head.headers, body, at: Instant::now() };
        let status = self.status_for.lock()(&call);
        self.calls.lock().push(call);
        sleep(SECOND / 10).await;
        let body = Full::from(json!({"from": "backend"}).to_string());
        Response::builder().status(status).header("retry-after", "3").body(body).map_err(|_| "it hangs up")
    }
}

impl Connector for Backend {
    fn resolve<'a>(&'a self, _: &'a Origin) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        Box::pin(async { Ok(vec![(Ipv4Addr::LOCALHOST, 80).into()]) })
    }

    fn connect(&self, _: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        let ((near, far), backend) = (duplex(4096), self.clone());
        let service = service_fn(move |request| backend.clone().answer(request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(far), service));
        Box::pin(async { Ok(Box::new(near) as _) })
    }
}

fn config(settings: &str) -> Config {
    let overrides = vec![("upstreams.default.url", "http://backend".into())];
    let text = format!("admin: {{operators: [{{name: vic, role: viewer, token: a-viewers-long-token}}]}}\n{settings}");
    Source { file: None, overrides }.parse(&text, &|_| None).unwrap_or_else(|errors| panic!("{errors}"))
}

impl Node {
    fn start(settings: &str) -> Node {
        let backend = Backend { calls: Arc::default(), status_for: Arc::new(Mutex::new(Box::new(|_| 201))) };
        Node::on(Memory::new(), backend, settings)
    }

    fn beside(&self, settings: &str) -> Node {
        Node::on(self.store.clone(), self.backend.clone(), settings)
    }

    fn on(store: Arc<Memory>, backend: Backend, settings: &str) -> Node {
        let config = config(settings);
        let ledger = Ledger::new(store.clone(), None, &config.settings.store);
        let gateway = Gateway::new(config, ledger, Arc::new(backend.clone()));
        let background = tokio::spawn(recovery::run(gateway.clone(), watch::Sender::new(None)));
        Node { gateway, store, backend, background }
    }

    async fn send(&self, method: &str, target: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let request = Request::builder().method(method).uri(target).header("host", "shop");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.body(Body::from(Bytes::from(body.to_owned()))).unwrap();
        let peer = Peer::new(Ipv4Addr::LOCALHOST.into(), false);
        Reply::read(gateway::handle(self.gateway.clone(), request, peer, || Arc::new(CancellationToken::new())).await)
            .await
    }

    /// Its customer is the key's first letter.
    async fn post_as(&self, token: &str, key: &str) -> Reply {
        let body = json!({"customer": key[..1]}).to_string();
        self.send("POST", "/pay", &[("authorization", token), ("idempotency-key", key)], &body).await
    }

    async fn post(&self, key: &str) -> Reply {
        self.post_as(ALICE, key).await
    }

    async fn look_up(&self, method: &str, what: &str, key: &str) -> Reply {
        self.send(method, &format!("/_oncegate/{what}/pay?key={key}"), &[("authorization", ALICE)], "").await
    }

    /// Once there has been time for a delivery.
    async fn state(&self, key: &str) -> Value {
        sleep(SECOND / 2).await;
        self.look_up("GET", "status", key).await.json["state"].take()
    }

    /// A call with a body is a POST.
    async fn admin_as(&self, token: &str, path: &str, body: Value) -> Reply {
        let (metrics, counts) = (PrometheusBuilder::new().build_recorder().handle(), watch::channel(None).1);
        let (admin, (near, far)) =
            (Admin::new(self.gateway.clone(), metrics, counts, Some("admin".into())), duplex(4096));
        tokio::spawn(async move {
            let service = service_fn(async |it| Ok::<_, String>(admin.handle(it, Ipv4Addr::LOCALHOST.into()).await));
            http1::Builder::new().serve_connection(TokioIo::new(far), service).await
        });
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(near)).await.unwrap();
        tokio::spawn(connection);
        let request = if body.is_null() { Request::get(path) } else { Request::post(path) };
        let request =
            request.header("authorization", format!("Bearer {token}")).body(Full::<Bytes>::from(body.to_string()));
        Reply::read(sender.send_request(request.unwrap()).await.unwrap()).await
    }

    async fn show(&self, path: &str) -> Value {
        self.admin_as("a-viewers-long-token", &format!("/v1/{path}"), Value::Null).await.json
    }

    async fn change(&self, accepted: &Reply, action: &str, body: Value) -> Reply {
        self.admin_as("admin", &format!("/v1/operations/{}/{action}", accepted.id()), body).await
    }
}

impl Reply {
    async fn read(response: Response<impl hyper::body::Body>) -> Reply {
        let (head, body) = response.into_parts();
        let json = serde_json::from_slice(&body.collect().await.ok().unwrap().to_bytes()).unwrap_or_default();
        Reply { status: head.status.as_u16(), headers: head.headers, json }
    }

    fn id(&self) -> &str {
        self.json["id"].as_str().unwrap()
    }

    /// As in `409 too_late`, `202 queued` or `201 backend`.
    fn outcome(&self) -> String {
        let word = ["code", "state", "from"].iter().find_map(|name| self.json[name].as_str());
        format!("{} {}", self.status, word.unwrap_or_default())
    }
}
