//! An HTTP/2 connection to the gateway, which blocks like the rest.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::http2::{SendRequest, handshake},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    runtime::{Builder, Handle, Runtime},
    task::JoinHandle,
};

use super::{Message, PATIENCE};

pub struct Http2 {
    sender: SendRequest<Full<Bytes>>,
    runtime: Runtime,
}

/// A request that awaits its answer.
pub struct Stream(JoinHandle<Message>, Handle);

impl Http2 {
    /// With prior knowledge, and no TLS.
    pub fn connect(port: u16) -> Self {
        Self::over(async { TcpStream::connect(("127.0.0.1", port)).await.unwrap() })
    }

    pub fn over(stream: impl Future<Output: AsyncRead + AsyncWrite + Send + Unpin + 'static>) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let stream = TokioIo::new(runtime.block_on(stream));
        let (sender, connection) = runtime.block_on(handshake(TokioExecutor::new(), stream)).unwrap();
        runtime.spawn(connection);
        Self { sender, runtime }
    }

    pub fn send(&self, request: &Message) -> Message {
        self.begin(request).answer()
    }

    /// Reads the answer's head. Its body is read only by the closure that this gives, which tells whether it came whole.
    pub fn begin_unread(&self, request: &Message) -> impl FnOnce() -> bool + use<'_> {
        let body = self.runtime.block_on(self.request(request)).unwrap().into_body();
        || self.runtime.block_on(body.collect()).is_ok()
    }

    fn request(&self, request: &Message) -> impl Future<Output = hyper::Result<http::Response<Incoming>>> + use<> {
        let uri = format!("http://{}{}", request.header("Host").unwrap(), request.target());
        let head = http::Request::builder().method(request.line.split(' ').next().unwrap()).uri(uri);
        let fields = request.headers.iter().filter(|(name, _)| name != "Host");
        let head = fields.fold(head, |head, (name, value)| head.header(name, value));
        self.sender.clone().send_request(head.body(request.body.clone().into()).unwrap())
    }

    pub fn begin(&self, request: &Message) -> Stream {
        let response = self.request(request);
        let task = self.runtime.spawn(async move {
            let (head, body) = response.await.unwrap().into_parts();
            let mut reply = Message::new(&format!("HTTP/2 {}", head.status));
            reply.body = body.collect().await.unwrap().to_bytes().into();
            head.headers.iter().fold(reply, |reply, (name, value)| reply.and(name.as_str(), value.to_str().unwrap()))
        });
        Stream(task, self.runtime.handle().clone())
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }
}

impl Stream {
    pub fn is_answered(&self) -> bool {
        self.0.is_finished()
    }

    pub fn answer(self) -> Message {
        self.1.block_on(async { tokio::time::timeout(PATIENCE, self.0).await }).expect("an answer").unwrap()
    }

    pub fn reset(self) {
        self.0.abort();
    }
}
