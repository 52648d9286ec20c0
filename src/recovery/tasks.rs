//! The background tasks, and how often each looks for work.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{
    backfill::backfill_probes, events::EventSender, housekeeping, loss_watch::watch_for_losses, reconcile::Reconciler,
    worker::Worker,
};
use crate::{gateway::Gateway, ledger::StoreCounts, store::Index};

/// The hold is short enough for a dead gateway's work to be taken over within 30 s.
const CALLS: Worker = Worker { poll: Duration::from_millis(500), hold: Duration::from_secs(20) };
const LAPSES: Worker = Worker { poll: Duration::from_secs(1), hold: Duration::from_secs(3) };

/// Never ends. It spawns nothing, so dropping it stops all of its work.
pub async fn run(gateway: Arc<Gateway>, counts: watch::Sender<Option<StoreCounts>>) {
    let (ledger, sender) = (&*gateway.ledger, EventSender::new(&gateway));
    let (reconciler, probes) = Reconciler::new(&gateway);
    tokio::join!(
        LAPSES.work_through(ledger, Index::Leases, || true, |id, _| ledger.revisit(id, Index::Leases)),
        CALLS.work_through(ledger, Index::Due, || true, |id, held_until| reconciler.enqueue(id, held_until)),
        reconciler.send_probes(probes),
        backfill_probes(&gateway),
        CALLS.work_through(ledger, Index::Events, || sender.has_address(), |id, _| sender.deliver(id)),
        watch_for_losses(ledger),
        housekeeping::count_operations(ledger, counts),
        housekeeping::write_replay_counts(ledger),
        housekeeping::purge(ledger),
        housekeeping::warn_of_risks(ledger),
    );
}
