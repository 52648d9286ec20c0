//! The scripts in `lua/`, and how their arguments are laid out. Each script's own header is the reference.

use std::sync::LazyLock;

use bytes::Bytes;
use redis::{Cmd, ErrorKind, RedisResult, ServerErrorKind, ToRedisArgs, Value};

use super::{
    connection::RedisConnection,
    keys::{KeyNames, shard_of},
};
use crate::{
    operation::Timestamp,
    store::{Entry, Index, IndexTimes, StoreError, Swap, Timed, Witness, Write, batch::BatchResult},
};

pub struct LuaScript {
    source: &'static str,
    hash: String,
}

macro_rules! scripts {
    ($($name:ident = $file:literal),+) => {$(
        pub static $name: LazyLock<LuaScript> = LazyLock::new(|| {
            let source = include_str!(concat!("../../../lua/", $file));
            LuaScript { source, hash: redis::Script::new(source).get_hash().into() }
        });
    )+};
}

scripts!(
    CLAIM = "claim.lua",
    SWAP = "swap.lua",
    EXPIRE = "expire.lua",
    GET = "get.lua",
    CONFIRM = "confirm.lua",
    TAKE = "take.lua",
    PAGE = "page.lua",
    COUNT = "count.lua",
    COUNT_QUEUE = "count_queue.lua",
    SCAN = "scan.lua",
    FORGET = "forget.lua"
);

pub struct ScriptCall {
    script: &'static LuaScript,
    command: Cmd,
}

impl LuaScript {
    /// The first `keys` arguments added to the call are its keys.
    pub fn call(&'static self, keys: usize) -> ScriptCall {
        let mut command = Cmd::with_capacity(3 + 3 * keys, 64 + 256 * keys);
        command.arg("EVALSHA").arg(&self.hash).arg(keys);
        ScriptCall { script: self, command }
    }
}

impl ScriptCall {
    pub fn arg(&mut self, argument: impl ToRedisArgs) -> &mut ScriptCall {
        self.command.arg(argument);
        self
    }

    pub async fn run(&self, connection: &mut RedisConnection) -> RedisResult<Vec<Value>> {
        let reply = match connection.send(&self.command).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                connection.send(&self.with_source()).await?
            }
            reply => reply?,
        };
        reply.into_sequence().map_err(|_| (ErrorKind::UnexpectedReturnType, "a script's reply is not a list").into())
    }

    /// `EVAL` goes to the node that has the keys, and leaves the script loaded there.
    pub fn with_source(&self) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(self.script.source);
        for argument in self.command.args_iter().skip(2) {
            if let redis::Arg::Simple(bytes) = argument {
                command.arg(bytes);
            }
        }
        command
    }
}

/// When the lease ends, if this write is what `claim.lua` does: a new record whose only index is the leases.
pub fn lease_of(write: &Write) -> Option<Timestamp> {
    let lease = write.entry.listing.get(Index::Leases)?;
    let is_plain = write.entry.listing == IndexTimes::default().with(Index::Leases, lease);
    let is_alone = write.attachments.is_empty() && write.relisting.is_none();
    (write.expected.is_none() && is_plain && is_alone).then_some(lease)
}

pub fn claim(keys: &KeyNames, writes: &[Box<Write>]) -> ScriptCall {
    let witness = Witness::of_batch(writes);
    let companions = || writes.iter().filter_map(|write| write.companion.as_deref());
    let mut call = CLAIM.call(2 * writes.len() + companions().count() + usize::from(witness.is_some()));
    for id in writes.iter().map(|write| write.entry.id) {
        call.arg(keys.record(id)).arg(keys.index(shard_of(id), Index::Leases));
    }
    companions().for_each(|companion| _ = call.arg(keys.record(companion.id)));
    call.arg(witness.map(|witness| keys.record(witness.id)));
    for write in writes {
        call.arg(&write.entry.bytes[..]).arg(write.entry.ttl_ms()).arg(lease_of(write).unwrap_or_default().0);
    }
    companions().for_each(|companion| _ = call.arg(&companion.bytes[..]).arg(companion.ttl_ms()));
    call.arg(writes.iter().map(|write| if write.companion.is_some() { 'c' } else { '-' }).collect::<String>());
    add_witness(&mut call, writes, witness);
    call
}

/// Which writes have the batch's witness, and its version.
pub fn add_witness(call: &mut ScriptCall, writes: &[Box<Write>], witness: Option<Witness>) {
    let version = witness.map(|witness| witness.version.0.to_be_bytes());
    call.arg(writes.iter().map(|write| if write.witness == witness { 'w' } else { '-' }).collect::<String>());
    call.arg(version.as_ref().map_or(&[][..], |version| version));
}

pub fn expire(keys: &KeyNames, entries: &[Entry], from: Timestamp) -> ScriptCall {
    let mut call = EXPIRE.call(entries.len());
    entries.iter().for_each(|entry| _ = call.arg(keys.record(entry.id)));
    entries.iter().for_each(|entry| _ = call.arg(&entry.bytes[..]).arg((from + entry.ttl).0));
    call
}

/// What a script says of one record.
pub trait RecordReply: Send + 'static {
    fn found(bytes: Bytes) -> Self;
    /// Nothing was in the way.
    fn none(is_vouched: bool) -> Self;
}

impl RecordReply for Option<Bytes> {
    fn found(bytes: Bytes) -> Self {
        Some(bytes)
    }

    fn none(_: bool) -> Self {
        None
    }
}

impl RecordReply for Swap {
    fn found(bytes: Bytes) -> Swap {
        Swap::Found(bytes)
    }

    fn none(is_vouched: bool) -> Swap {
        if is_vouched { Swap::Vouched } else { Swap::Written }
    }
}

/// Reads the reply of a script that gives the time, and then for each record the bytes it found or none.
pub fn parse_records<R: RecordReply>(replies: Vec<Value>, refusal: fn(String) -> StoreError) -> BatchResult<Timed<R>> {
    let mut replies = replies.into_iter();
    let mut number = || redis::from_redis_value::<u64>(replies.next()?).ok();
    let (seconds, micros) = number().zip(number()).ok_or_else(|| StoreError::in_doubt("a reply lacks the time"))?;
    let now = Timestamp(seconds.saturating_mul(1000).saturating_add(micros / 1000));
    let read = |reply| match reply {
        Value::Nil | Value::Int(1) => Ok(Timed { now, value: R::none(false) }),
        Value::Int(2) => Err(StoreError::large_record()),
        Value::Int(3) => Ok(Timed { now, value: R::none(true) }),
        Value::Int(4) => Err(StoreError::companion_taken()),
        Value::BulkString(bytes) => Ok(Timed { now, value: R::found(bytes.into()) }),
        other => match redis::from_redis_value::<(String,)>(other) {
            // Something else has the key. That is a damaged record, not an absent one.
            Ok((error,)) if error.starts_with("WRONGTYPE") => Ok(Timed { now, value: R::found(Bytes::new()) }),
            Ok((error,)) => Err(refusal(error)),
            Err(_) => Err(StoreError::in_doubt("a reply is not what the script returns")),
        },
    };
    Ok(replies.map(read).collect())
}
