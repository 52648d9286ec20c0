//! The background tasks, and how often each looks for work.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{
    backfill::backfill_probes, events::EventSender, housekeeping, loss_watch::watch_for_losses, reconcile::Reconciler,
    worker::Worker,
};
use crate::{delivery, gateway::Gateway, ledger::StoreCounts, store::Index, telemetry::supervise};

/// The hold is short enough for a dead gateway's work to be taken over within 30 s.
const CALLS: Worker = Worker { poll: Duration::from_millis(500), hold: Duration::from_secs(20) };
const LAPSES: Worker = Worker { poll: Duration::from_secs(1), hold: Duration::from_secs(3) };

/// Never ends. It spawns nothing, so dropping it stops all of its work.
pub async fn run(gateway: Arc<Gateway>, counts: watch::Sender<Option<StoreCounts>>) {
    let (ledger, sender) = (&*gateway.ledger, EventSender::new(&gateway));
    let (reconciler, probes) = Reconciler::new(&gateway);
    let probes = tokio::sync::Mutex::new(probes);
    let lapse = |id, _| ledger.records.revisit(id, Index::Leases);
    let enqueue = |id, held_until| reconciler.enqueue(id, held_until);
    let deliver = |id, _| sender.deliver(id);
    tokio::join!(
        supervise("lapses", || LAPSES.work_through(ledger, Index::Leases, || true, lapse)),
        supervise("due operations", || CALLS.work_through(ledger, Index::Due, || true, enqueue)),
        supervise("probes", || reconciler.send_probes(&probes)),
        supervise("backfill of probes", || backfill_probes(&gateway)),
        supervise("events", || CALLS.work_through(ledger, Index::Events, || sender.has_address(), deliver)),
        supervise("queues", || delivery::run(&gateway)),
        supervise("changes in queues", || ledger.queue.follow_up()),
        supervise("heartbeats", || watch_for_losses(ledger)),
        supervise("counts", || housekeeping::count_operations(ledger, counts.clone())),
        supervise("replay counts", || housekeeping::write_replay_counts(ledger)),
        supervise("purge", || housekeeping::purge(ledger)),
        supervise("warnings", || housekeeping::warn_of_risks(ledger)),
    );
}
