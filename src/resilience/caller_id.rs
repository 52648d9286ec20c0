//! Who is asking, for the purpose of sharing things out.

use std::{
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    sync::LazyLock,
};

/// Its keys are secret, so no one can choose credentials that collide with another's.
pub static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

tokio::task_local! {
    static CURRENT: CallerId;
}

/// Two hashes. Credentials cost nothing to invent, so all the callers in one network count as one against other
/// networks. The default is the gateway itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallerId {
    /// An IPv4 address, or an IPv6 /64, which is what one subscriber gets.
    pub network: u64,
    /// Its credentials, or else its address.
    pub name: u64,
}

impl CallerId {
    /// A client with no credentials.
    pub fn at(address: IpAddr) -> CallerId {
        match address.to_canonical() {
            IpAddr::V4(address) => CallerId::alone(HASHER.hash_one(address.to_bits())),
            IpAddr::V6(address) => {
                CallerId { network: HASHER.hash_one(address.to_bits() >> 64), name: HASHER.hash_one(address) }
            }
        }
    }

    /// A caller that has a network to itself, as one that the gateway makes up for work with no client does.
    pub fn alone(name: u64) -> CallerId {
        CallerId { network: name, name }
    }

    /// Runs `work` on this caller's behalf. The store's large calls lie too deep to be told by an argument.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    pub fn current() -> CallerId {
        CURRENT.try_get().unwrap_or_default()
    }
}
