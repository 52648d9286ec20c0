//! A gateway's process, and what can befall it.
//!
//! All gateways share one runtime, so a fault is applied where a process meets the world. After a crash, nothing of
//! it reaches the store or the backend. A pause freezes its recovery work and its clients' requests between two
//! polls. The tasks that it has spawned, late attempts among them, go on until they connect to the backend,
//! but cut off from the store.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::ready,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    backend::Network,
    journal::Fact,
    scenario::{one_of, up_to},
    store::Faulty,
    world::World,
};
use crate::{gateway::Gateway, ledger::Ledger, recovery};

/// Several leases.
const LONGEST_ABSENCE: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Node {
    pub process: Arc<Process>,
    pub gateway: Arc<Gateway>,
}

pub struct Process {
    pub world: Arc<World>,
    number: usize,
    /// Unlike its number, this is new after a restart.
    pub serial: usize,
    /// Since when it has been ready and has met no fault. `None` until `/readyz/store` would first have passed.
    untroubled_since: Mutex<Option<Instant>>,
    stopping: CancellationToken,
    crashed: CancellationToken,
    paused_until: Mutex<Instant>,
    cut_off_until: Mutex<Instant>,
}

impl Node {
    pub fn start(world: &Arc<World>, number: usize) -> Node {
        let process = Arc::new(Process {
            world: world.clone(),
            number,
            serial: world.starts.fetch_add(1, Relaxed),
            untroubled_since: Mutex::new(None),
            stopping: CancellationToken::new(),
            crashed: CancellationToken::new(),
            paused_until: Mutex::new(Instant::now()),
            cut_off_until: Mutex::new(Instant::now()),
        });
        let (config, store) = (world.scenario.config(number), Faulty::store(&process));
        let ledger = Ledger::new(store, world.scenario.caches.then(|| Faulty::cache(&process)), &config.settings.store);
        let node = Node { gateway: Gateway::new(config, ledger, Arc::new(Network(process.clone()))), process };
        if let Some(dir) = number.checked_rem(world.scenario.state_dirs) {
            node.inherit(dir);
            tokio::spawn(node.clone().keep_saving(dir));
        }
        tokio::spawn(node.clone().live());
        tokio::spawn(node.clone().become_ready());
        node
    }

    fn inherit(&self, dir: usize) {
        let Some((beats, is_after_loss)) = self.process.world.state_dirs.lock().get(&dir).cloned() else { return };
        self.gateway.ledger.losses.inherit(beats);
        if !is_after_loss {
            self.process.world.note(Fact::Inherited { process: self.process.serial });
        }
    }

    /// Saving takes a while, in which the process may beat again, or crash.
    async fn keep_saving(self, dir: usize) {
        let (world, losses) = (&self.process.world, &self.gateway.ledger.losses);
        let saving = async {
            loop {
                losses.next_beat().await;
                let saved = (losses.beats(), world.has_lost());
                sleep(up_to(Duration::from_secs(1))).await;
                world.state_dirs.lock().extend((!saved.0.is_empty()).then_some((dir, saved)));
            }
        };
        self.process.run::<()>(saving).await;
    }

    async fn become_ready(self) {
        while let Some(checked) = self.process.run(self.gateway.ledger.losses.check()).await {
            if checked.is_ok() {
                *self.process.untroubled_since.lock() = Some(Instant::now().max(*self.process.cut_off_until.lock()));
                return;
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn live(self) {
        let recover = self.process.run(recovery::run(self.gateway.clone(), watch::Sender::new(None)));
        self.process.stopping.run_until_cancelled(recover).await;
        self.gateway.stop.cancel();
        sleep(Duration::from_millis(100)).await;
        self.process.crashed.cancel();
    }
}

impl Process {
    /// Runs `work` as a part of this process. `None` if it crashes first.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut thaw) = (pin!(work), pin!(sleep(Duration::ZERO)));
        let unless_paused = poll_fn(|context| {
            let until = *self.paused_until.lock();
            if Instant::now() < until {
                thaw.set(sleep_until(until));
                ready!(thaw.as_mut().poll(context));
            }
            work.as_mut().poll(context)
        });
        tokio::select! {
            biased;
            () = self.crashed.cancelled() => None,
            done = unless_paused => Some(done),
        }
    }

    /// Called at the moments when a fault would hurt most: around a write, a connection or a request.
    pub fn tempt_fate(&self, weight: f64) {
        if self.has_crashed() || !self.world.strikes(self.world.scenario.process_faults * weight) {
            return;
        }
        let (until, what) = (Instant::now() + up_to(LONGEST_ABSENCE), one_of([CRASH, STOP, PAUSE, PAUSE, PARTITION]));
        self.note(what, until);
        match what {
            CRASH => self.crashed.cancel(),
            STOP => self.stopping.cancel(),
            PAUSE => (*self.paused_until.lock(), *self.cut_off_until.lock()) = (until, until),
            _ => *self.cut_off_until.lock() = until,
        }
    }

    pub fn cut_off_for(&self, time: Duration) {
        *self.cut_off_until.lock() = Instant::now() + time;
    }

    pub fn note(&self, what: &'static str, lasts_until: Instant) {
        self.untroubled_since.lock().iter_mut().for_each(|since| *since = lasts_until.max(*since));
        self.world.note(Fact::Fault { gateway: self.number, what });
    }

    pub fn untroubled_since(&self) -> Option<Instant> {
        *self.untroubled_since.lock()
    }

    pub fn has_crashed(&self) -> bool {
        self.crashed.is_cancelled()
    }

    pub fn reaches_store(&self) -> bool {
        !self.has_crashed() && *self.cut_off_until.lock() <= Instant::now()
    }
}

const CRASH: &str = "crash";
const STOP: &str = "forced stop";
const PAUSE: &str = "pause";
const PARTITION: &str = "cut off from the store";
