//! The connection to one sentinel. It speaks RESP3, so that questions and events share it: no event is lost unless
//! the connection is.

use std::{collections::HashMap, time::Duration};

use redis::{AsyncConnectionConfig, ErrorKind, RedisResult, aio::AsyncPushSender};
use tokio::time::Instant;

use super::view::SentinelReport;
use crate::store::redis::{
    node::NodeConnection,
    options::{ConnectOptions, NodeAddress},
};

/// A sentinel takes one step on each tick of 50 to 100 ms, and the promotion is its third. The other half of those
/// 100 ms is left for the write to reach the replica.
const ANSWER_HOLDS: Duration = Duration::from_millis(50);
/// Waiting for a sentinel that is further away would slow every write, so its events are relied on instead.
const NEAR: Duration = Duration::from_millis(10);
const FAR_ANSWER_HOLDS: Duration = Duration::from_secs(2);

const EVENTS: [&str; 3] = ["+try-failover", "+elected-leader", "+switch-master"];

type SentinelFields = HashMap<String, String>;

pub struct SentinelLink {
    connection: NodeConnection,
    pub has_events: bool,
    /// Its ACL allows `SENTINEL MASTERS`, whose answer can be long, but not `SENTINEL MASTER`.
    must_list_all: bool,
    best_round_trip: Duration,
}

impl SentinelLink {
    /// `on_event` is also told when the connection closes.
    pub async fn open(
        options: &ConnectOptions,
        address: &NodeAddress,
        on_event: impl AsyncPushSender,
    ) -> RedisResult<SentinelLink> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let config = config.set_push_sender(on_event);
        let connect = async |login| options.sentinel(address, login)?.connect(config.clone()).await;
        // With no login of its own, it may or may not want the one that the nodes do.
        let mut connection = match connect(options.sentinel_login.clone()).await {
            Err(error) if error.code() == Some("NOAUTH") => connect(options.node_login()).await?,
            connection => connection?,
        };
        let has_events = allowed(connection.multiplexed.subscribe(&EVENTS).await)?.is_some();
        Ok(SentinelLink { connection, has_events, must_list_all: false, best_round_trip: Duration::MAX })
    }

    pub async fn ask(&mut self, master: &str) -> RedisResult<SentinelReport> {
        let asked_at = Instant::now();
        let fields = self.fields_of(master).await?;
        self.best_round_trip = self.best_round_trip.min(asked_at.elapsed());

        let field = |name| fields.get(name).map_or("", String::as_str);
        let (Ok(port), Ok(epoch)) = (field("port").parse(), field("config-epoch").parse()) else {
            return Err((ErrorKind::InvalidClientConfig, "the master that the URL names was not found").into());
        };
        // The rest of a failover can take minutes, and these fields name the old primary until it is over.
        let promoted = match field("failover-state") {
            "reconf_slaves" | "update_config" => self.promoted(master).await?,
            _ => None,
        };
        // One that is cut off seeks votes in vain, again and again. If it wins, the promotion is still two steps away.
        let is_seeking_votes = field("failover-state") == "wait_start" && field("flags").contains("o_down");
        Ok(SentinelReport {
            is_failing_over: field("flags").contains("failover_in_progress") && !is_seeking_votes && promoted.is_none(),
            primary: promoted.unwrap_or_else(|| (field("ip").into(), port)),
            epoch,
            asked_at,
            holds_for: if self.has_events && self.best_round_trip > NEAR { FAR_ANSWER_HOLDS } else { ANSWER_HOLDS },
        })
    }

    /// Empty if it does not know `master`.
    async fn fields_of(&mut self, master: &str) -> RedisResult<SentinelFields> {
        if !self.must_list_all {
            match allowed(redis::cmd("SENTINEL").arg("MASTER").arg(master).query_async(&mut self.connection).await)? {
                Some(fields) => return Ok(fields),
                None => self.must_list_all = true,
            }
        }
        let all: Vec<SentinelFields> = redis::cmd("SENTINEL").arg("MASTERS").query_async(&mut self.connection).await?;
        Ok(all.into_iter().find(|fields| fields.get("name").is_some_and(|name| name == master)).unwrap_or_default())
    }

    async fn promoted(&mut self, master: &str) -> RedisResult<Option<NodeAddress>> {
        let mut question = redis::cmd("SENTINEL");
        allowed(question.arg("GET-MASTER-ADDR-BY-NAME").arg(master).query_async(&mut self.connection).await)
    }
}

/// `None` if the sentinel refused the command.
fn allowed<T>(reply: RedisResult<T>) -> RedisResult<Option<T>> {
    match reply {
        Err(error) if error.code().is_some() => Ok(None),
        reply => reply.map(Some),
    }
}
