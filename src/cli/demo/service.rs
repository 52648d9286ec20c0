//! A legacy payment service. It charges for every request that it gets, and has never heard of idempotency keys.

use std::{io, net::SocketAddr, sync::Arc};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{copy_bidirectional, duplex},
    net::TcpListener,
};

use crate::cli::faults::FaultInjector;

pub struct PaymentService {
    pub address: SocketAddr,
    /// The path of each charge.
    ledger: Mutex<Vec<String>>,
    pub faults: Arc<FaultInjector>,
}

impl PaymentService {
    pub async fn start() -> io::Result<Arc<PaymentService>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (ledger, faults) = (Mutex::default(), FaultInjector::watching(vec!["POST ".into()]));
        let service = Arc::new(PaymentService { address: listener.local_addr()?, ledger, faults });
        tokio::spawn(service.clone().accept(listener));
        Ok(service)
    }

    pub fn charges_for(&self, path: &str) -> usize {
        self.ledger.lock().iter().filter(|charged| *charged == path).count()
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        while let Ok((mut client, _)) = listener.accept().await {
            let (service, (near, far)) = (self.clone(), duplex(4096));
            let charge = service_fn(move |request| service.clone().charge(request));
            tokio::spawn(http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(far), charge));
            let mut faulty = self.faults.before(near);
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut faulty).await });
        }
    }

    async fn charge(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Full<Bytes>>> {
        let number = {
            let mut ledger = self.ledger.lock();
            ledger.push(request.uri().path().into());
            ledger.len()
        };
        let mut reply = Response::new(format!(r#"{{"charge": {number}}}"#).into());
        *reply.status_mut() = StatusCode::CREATED;
        Ok(reply)
    }
}
