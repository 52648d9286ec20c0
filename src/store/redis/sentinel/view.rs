//! What the sentinels have said, and what follows from it. There is no I/O here.

use std::time::Duration;

use tokio::time::Instant;

use crate::store::redis::options::NodeAddress;

/// One sentinel's answer.
#[derive(Clone)]
pub struct SentinelReport {
    pub primary: NodeAddress,
    /// It rises with each promotion.
    pub epoch: u64,
    /// A replica may be promoted at any moment.
    pub is_failing_over: bool,
    pub asked_at: Instant,
    /// For this long after `asked_at`, a failover that it does not show cannot cost a write.
    pub holds_for: Duration,
}

#[derive(Clone, Default)]
pub struct SentinelState {
    pub report: Option<SentinelReport>,
    /// When it last sent an event, which outdates the answers to all earlier questions.
    pub alerted_at: Option<Instant>,
    /// Writes do not wait for a sentinel that is down or hangs.
    pub is_silent: bool,
    pub failure: Option<String>,
}

pub struct GroupView {
    pub sentinels: Vec<SentinelState>,
    /// With its epoch. It stays while no sentinel answers.
    pub primary: Option<(u64, NodeAddress)>,
    /// How many times `primary` has changed.
    pub term: u64,
}

impl SentinelState {
    /// Whether nothing more need be heard from it about a write that was acknowledged `at` that moment.
    pub fn covers(&self, at: Instant) -> bool {
        let is_current = |report: &SentinelReport| {
            Some(report.asked_at) >= self.alerted_at && at <= report.asked_at + report.holds_for
        };
        self.is_silent || self.report.as_ref().is_some_and(is_current)
    }
}

impl GroupView {
    pub fn new(sentinels: usize) -> GroupView {
        GroupView { sentinels: vec![SentinelState::default(); sentinels], primary: None, term: 0 }
    }

    pub fn update(&mut self, position: usize, change: impl FnOnce(&mut SentinelState)) {
        change(&mut self.sentinels[position]);
        let Some((votes, best)) = self.best_report() else { return };
        // The first to answer may be one that is cut off from the rest.
        let may_choose = self.primary.is_some() || 2 * votes > self.sentinels.len() || self.has_heard_all();
        let named = Some((best.epoch, best.primary.clone()));
        if may_choose && named != self.primary {
            (self.primary, self.term) = (named, self.term + 1);
        }
    }

    pub fn is_failing_over(&self) -> bool {
        self.reports().any(|report| report.is_failing_over)
    }

    pub fn covers(&self, at: Instant) -> bool {
        self.sentinels.iter().all(|sentinel| sentinel.covers(at))
    }

    pub fn mostly_agree(&self) -> bool {
        let answering = self.sentinels.iter().filter(|it| it.failure.is_none()).filter_map(|it| it.report.as_ref());
        let agreeing = answering.filter(|it| self.primary.as_ref().is_some_and(|(_, primary)| *primary == it.primary));
        2 * agreeing.count() > self.sentinels.len()
    }

    /// Whether each has answered or failed.
    pub fn has_heard_all(&self) -> bool {
        self.sentinels.iter().all(|sentinel| sentinel.report.is_some() || sentinel.failure.is_some())
    }

    fn reports(&self) -> impl Iterator<Item = &SentinelReport> {
        self.sentinels.iter().filter_map(|sentinel| sentinel.report.as_ref())
    }

    /// The newest epoch wins, as it does among the sentinels, and then the most votes. A tie goes by the address as
    /// text, so that gateways of every release break it the same way.
    fn best_report(&self) -> Option<(usize, &SentinelReport)> {
        let votes = |report: &SentinelReport| self.reports().filter(|other| other.primary == report.primary).count();
        let rank = |(votes, report): &(usize, &SentinelReport)| {
            (report.epoch, *votes, format!("{}:{}", report.primary.0, report.primary.1))
        };
        self.reports().map(|report| (votes(report), report)).max_by_key(rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn hear(view: &mut GroupView, position: usize, port: u16, epoch: u64, asked_at: Instant) {
        let primary = ("redis".into(), port);
        let report = SentinelReport { primary, epoch, is_failing_over: false, asked_at, holds_for: 50 * MS };
        view.update(position, |sentinel| sentinel.report = Some(report));
    }

    fn port_and_term(view: &GroupView) -> (Option<u16>, u64) {
        (view.primary.as_ref().map(|(_, (_, port))| *port), view.term)
    }

    #[test]
    fn the_first_primary_needs_a_majority_and_the_next_only_a_newer_epoch() {
        let (mut view, now) = (GroupView::new(3), Instant::now());
        hear(&mut view, 0, 9, 0, now);
        hear(&mut view, 1, 1, 0, now);
        assert_eq!(port_and_term(&view), (None, 0));
        hear(&mut view, 2, 1, 0, now);
        assert_eq!(port_and_term(&view), (Some(1), 1));
        hear(&mut view, 0, 2, 1, now);
        hear(&mut view, 1, 1, 0, now);
        assert_eq!(port_and_term(&view), (Some(2), 2));
    }

    #[test]
    fn a_failover_there_and_back_between_two_answers_ends_the_term() {
        let (mut view, now) = (GroupView::new(1), Instant::now());
        hear(&mut view, 0, 1, 0, now);
        hear(&mut view, 0, 1, 2, now);
        assert_eq!(port_and_term(&view), (Some(1), 2));
    }

    #[test]
    fn one_sentinel_is_enough_once_the_rest_have_failed_and_its_primary_outlives_it() {
        let mut view = GroupView::new(2);
        hear(&mut view, 0, 1, 0, Instant::now());
        view.update(1, |sentinel| sentinel.failure = Some("refused".into()));
        view.update(0, |sentinel| sentinel.report = None);
        assert_eq!(port_and_term(&view), (Some(1), 1));
    }

    #[test]
    fn a_write_needs_a_recent_answer_from_each_sentinel_that_is_not_silent() {
        let (mut view, now) = (GroupView::new(2), Instant::now());
        hear(&mut view, 0, 1, 0, now);
        assert!(!view.covers(now));
        view.update(1, |sentinel| sentinel.is_silent = true);
        assert_eq!([50, 51].map(|later| view.covers(now + later * MS)), [true, false]);

        view.update(0, |sentinel| sentinel.alerted_at = Some(now + 2 * MS));
        hear(&mut view, 0, 1, 0, now + MS);
        assert!(!view.covers(now), "an answer from before an event counted");
        hear(&mut view, 0, 1, 0, now + 3 * MS);
        assert!(view.covers(now));
    }
}
