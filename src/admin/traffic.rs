//! This gateway's last hour of requests, by result, for the console's chart.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use serde::Serialize;

use crate::operation::Timestamp;

const INTERVAL_MS: u64 = 5000;
const KEPT: Duration = Duration::from_secs(3600);

type RequestCounts = BTreeMap<&'static str, u64>;

#[derive(Default)]
pub struct TrafficHistory {
    pub totals: RequestCounts,
    backend_errors: RequestCounts,
    /// The intervals that had any requests, oldest first.
    pub samples: VecDeque<TrafficSample>,
}

/// The requests in the interval that began `at`.
#[derive(Debug, PartialEq, Serialize)]
pub struct TrafficSample {
    at: Timestamp,
    requests: RequestCounts,
    /// Those of `requests` that the backend answered with a 5xx.
    backend_errors: RequestCounts,
}

impl TrafficHistory {
    /// Adds what is new in `totals` to the interval that holds `moment`.
    pub fn record(&mut self, moment: Timestamp, totals: BTreeMap<&'static str, (u64, u64)>) {
        let at = Timestamp(moment.0 - moment.0 % INTERVAL_MS);
        while self.samples.pop_front_if(|oldest| at.since(oldest.at) >= KEPT).is_some() {}
        let under_way = self.samples.pop_back_if(|last| last.at >= at);
        let mut sample = under_way.unwrap_or(TrafficSample { at, requests: [].into(), backend_errors: [].into() });
        for (result, (requests, backend_errors)) in totals {
            add_growth(&mut sample.requests, &mut self.totals, result, requests);
            add_growth(&mut sample.backend_errors, &mut self.backend_errors, result, backend_errors);
        }
        self.samples.extend((!sample.requests.is_empty()).then_some(sample));
    }
}

fn add_growth(sample: &mut RequestCounts, totals: &mut RequestCounts, result: &'static str, total: u64) {
    if let growth @ 1.. = total.saturating_sub(totals.insert(result, total).unwrap_or(0)) {
        *sample.entry(result).or_default() += growth;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_traffic_makes_even_samples_that_last_an_hour() {
        let mut traffic = TrafficHistory::default();
        let totals = |seconds| BTreeMap::from([("forwarded", (seconds * 3, seconds)), ("replayed", (1, 0))]);
        (0..5000).for_each(|second| traffic.record(Timestamp(second * 1000), totals(second + 1)));
        let even = (1400..5000).step_by(5).map(|second| TrafficSample {
            at: Timestamp(second * 1000),
            requests: [("forwarded", 15)].into(),
            backend_errors: [("forwarded", 5)].into(),
        });
        assert_eq!(traffic.samples, Vec::from_iter(even));

        traffic.record(Timestamp(8_595_000), totals(5000));
        assert_eq!(traffic.samples, []);
    }
}
