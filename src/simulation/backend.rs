//! A payment service that is slow, silent or wrong in every way that the promise allows. It also answers probes and
//! takes events.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    time::{sleep, timeout},
};

use super::{
    journal::{Fact, Order},
    late_success,
    process::Process,
    scenario::{one_of, up_to},
    world::World,
};
use crate::{config::Origin, transport::Stream, upstream::Connector};

const SLOW: Duration = Duration::from_secs(5);
/// Twice `connect_timeout`.
const SLOW_CONNECTION: Duration = Duration::from_secs(2);
const PROXY_SILENCE: &str = "upstream connect error or disconnect/reset before headers. reset reason: remote reset";

/// What has really happened. Operators and probes may look; the gateways may not.
#[derive(Default)]
pub struct Books {
    pub receipts: BTreeMap<usize, String>,
    /// The keys of requests that have arrived and may yet take effect.
    pub undecided: Vec<usize>,
    payments: usize,
    events: BTreeSet<String>,
}

impl Books {
    pub fn is_busy(&self) -> bool {
        !self.undecided.is_empty()
    }
}

pub struct Network(pub Arc<Process>);

impl Connector for Network {
    /// The servers keep the same books, so a request that reached two of them would be seen to take effect twice.
    fn resolve<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        let world = &self.0.world;
        let is_missed = || world.strikes(world.scenario.backend_faults / 4.0);
        let servers = (1..=world.scenario.servers).filter(|_| !is_missed());
        let addresses = servers.map(|number| SocketAddr::from(([192, 0, 2, number], origin.port))).collect();
        Box::pin(std::future::ready(Ok(addresses)))
    }

    fn connect(&self, _: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let (process, world) = (&self.0, &self.0.world);
            let is_troubled = || world.strikes(world.scenario.backend_faults / 4.0);
            process.tempt_fate(0.5);
            sleep(if is_troubled() { up_to(SLOW_CONNECTION) } else { Duration::from_millis(1) }).await;
            // A paused process gets no further, whichever of its tasks is connecting.
            if process.run(async {}).await.is_none() || is_troubled() {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            let (near, far) = duplex(4096);
            tokio::spawn(serve(process.clone(), far));
            Ok(Box::new(near) as _)
        })
    }
}

pub enum Answer {
    Whole(u16, String),
    /// With one more header.
    With(u16, &'static str),
    CutOff(String),
    Garbage,
    HangUp,
    Silence,
}

async fn serve(process: Arc<Process>, mut stream: DuplexStream) -> Option<()> {
    loop {
        let idle_limit = one_of([Duration::from_millis(300), SLOW]);
        let (head, body) = timeout(idle_limit, read_request(&mut stream)).await.ok()??;
        let answer = match head.split(' ').nth(1)? {
            _ if process.has_crashed() => return None,
            "/" => answer_trial(&process.world),
            "/events" => take_event(&process.world, header(&head, "webhook-id")?, &body),
            target => match target.strip_prefix("/probe/") {
                Some(key) => answer_probe(&process.world, key.parse().ok()?).await,
                None => {
                    let [key, request] = ["x-key", "x-request-id"].map(|name| header(&head, name)?.parse().ok());
                    pay(&process, Order { key: key?, amount: body.parse().ok()?, request: request? }).await
                }
            },
        };
        let whole = |status, body: &str| {
            let is_stream = status == 201 && fastrand::u8(..3) == 0;
            let kind = if is_stream { "Content-Type: text/event-stream\r\n" } else { "" };
            format!("HTTP/1.1 {status} X\r\n{kind}Content-Length: {}\r\n\r\n{body}", body.len())
        };
        match answer {
            Answer::Whole(status, body) => stream.write_all(whole(status, &body).as_bytes()).await.ok()?,
            Answer::With(status, header) => {
                stream
                    .write_all(format!("HTTP/1.1 {status} X\r\n{header}\r\nContent-Length: 0\r\n\r\n").as_bytes())
                    .await
                    .ok()?;
            }
            Answer::CutOff(body) => return stream.write_all(whole(201, &body).as_bytes().split_last()?.1).await.ok(),
            Answer::Garbage => return stream.write_all(b"Fatal error\r\n\r\n").await.ok(),
            Answer::HangUp => return None,
            Answer::Silence => return stream.read_u8().await.ok().map(drop),
        }
    }
}

async fn pay(process: &Arc<Process>, order: Order) -> Answer {
    if order.key == late_success::KEY {
        return late_success::pay(process, order);
    }
    let world = &process.world;
    let is_troubled = || world.strikes(world.scenario.backend_faults);
    world.note(Fact::Arrived { order, process: process.serial });
    world.books.lock().undecided.push(order.key);
    process.tempt_fate(0.5);
    let handler = tokio::spawn(handle(world.clone(), order));
    // Neither a proxy's timeout nor a dropped connection stops the handler.
    if is_troubled() && fastrand::u8(..6) == 0 {
        return one_of([Answer::Whole(504, String::new()), Answer::HangUp]);
    }
    let receipt = handler.await.unwrap();
    sleep(up_to(if is_troubled() { SLOW } else { SLOW / 100 })).await;
    match (receipt, is_troubled() && fastrand::bool()) {
        (receipt, true) if fastrand::u8(..5) == 0 => Answer::CutOff(receipt.unwrap_or("receipt".into())),
        (_, true) if world.scenario.hides_errors && fastrand::bool() => {
            one_of([Answer::Whole(200, "Back soon".into()), Answer::Whole(200, r#"{"error":"crashed"}"#.into())])
        }
        (_, true) => {
            let errors =
                [Answer::Whole(one_of([408, 500, 502]), String::new()), Answer::Whole(503, PROXY_SILENCE.into())];
            let redirects = [Answer::With(301, "Location: /thanks"), Answer::With(302, "Location: /login")];
            one_of([one_of(errors), one_of(redirects), Answer::Garbage, Answer::HangUp, Answer::Silence])
        }
        (Some(receipt), false) => Answer::Whole(201, receipt),
        (None, false) => {
            world.note(Fact::Declined(order));
            if world.scenario.hides_errors && fastrand::bool() {
                Answer::Whole(200, r#"{"error":"locked"}"#.into())
            } else if fastrand::bool() {
                Answer::With(503, "Retry-After: 0")
            } else {
                world.note(Fact::RefusedForGood(order));
                one_of([Answer::Whole(400, String::new()), Answer::With(302, "Location: /login?next=/pay")])
            }
        }
    }
}

/// Any effect comes within `grace`: reconciliation is only safe for such a backend.
async fn handle(world: Arc<World>, order: Order) -> Option<String> {
    let (is_troubled, longest) = (|| world.strikes(world.scenario.backend_faults), world.scenario.grace * 3 / 4);
    sleep(up_to(if is_troubled() { longest } else { longest / 100 })).await;
    let mut books = world.books.lock();
    let place = books.undecided.iter().position(|key| *key == order.key).unwrap();
    books.undecided.remove(place);
    (!is_troubled() || one_of([true, false, false])).then(|| {
        books.payments += 1;
        // A short body is never compressed.
        let receipt = format!("receipt {}{}", books.payments, ".".repeat(if world.scenario.seals { 150 } else { 0 }));
        books.receipts.entry(order.key).or_insert(receipt.clone());
        world.note(Fact::TookEffect { order, receipt: receipt.clone() });
        receipt
    })
}

/// It knows only what has taken effect, and its answer may be stale by the time that it arrives.
async fn answer_probe(world: &World, key: usize) -> Answer {
    if key == late_success::KEY {
        return late_success::answer_probe(world).await;
    }
    let receipt = world.books.lock().receipts.get(&key).cloned();
    if world.strikes(world.scenario.backend_faults / 2.0) {
        sleep(up_to(SLOW)).await;
    }
    match receipt {
        _ if world.strikes(0.2) => Answer::Whole(500, String::new()),
        Some(receipt) => Answer::Whole(200, receipt),
        None => Answer::Whole(404, String::new()),
    }
}

fn answer_trial(world: &World) -> Answer {
    Answer::Whole(if world.strikes(world.scenario.backend_faults / 2.0) { 503 } else { 404 }, String::new())
}

fn take_event(world: &World, id: &str, body: &str) -> Answer {
    if world.strikes(0.3) {
        return one_of([Answer::HangUp, Answer::Whole(500, String::new())]);
    }
    if world.books.lock().events.insert(id.into()) {
        let event: serde_json::Value = serde_json::from_str(body).unwrap();
        if event["type"] == "operator.accepted_loss" {
            return Answer::Whole(200, String::new());
        }
        if event["type"] == "store.lost" {
            world.note(Fact::LossAnnounced);
            return Answer::Whole(200, String::new());
        }
        let (_, state) = event["type"].as_str().unwrap().split_once('.').unwrap();
        let key = world.keys.lock()[event["data"]["id"].as_str().unwrap()];
        world.note(Fact::Announced { key, state: state.into() });
    }
    Answer::Whole(200, String::new())
}

async fn read_request(stream: &mut DuplexStream) -> Option<(String, String)> {
    let mut bytes = Vec::with_capacity(1024);
    loop {
        stream.read_buf(&mut bytes).await.ok().filter(|read| *read > 0)?;
        if let Some((head, body)) = str::from_utf8(&bytes).ok()?.split_once("\r\n\r\n")
            && header(head, "content-length").unwrap_or("0").parse() == Ok(body.len())
        {
            return Some((head.into(), body.into()));
        }
    }
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = head.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}
