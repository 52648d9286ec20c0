//! A range of IP addresses, as `trusted_proxies` lists them.

use std::{net::IpAddr, str::FromStr};

use ipnet::{IpNet, Ipv4Net};

use super::values::{deserialize_from_str, impl_deref};

deserialize_from_str!(Network);
impl_deref!(Network => IpNet);

/// `10.0.0.0/8`, `2001:db8::/32`, or one address. An IPv4-mapped range is kept as IPv4, as clients' addresses are.
pub struct Network(IpNet);

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Network, String> {
        let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let network = network.map_err(|_| format!("{text:?} is not an IP address, or a network such as 10.0.0.0/8"))?;
        // Guessing which was meant could trust a whole network in place of one host.
        if network != network.trunc() {
            let (whole, host) = (network.trunc(), network.addr());
            return Err(format!("{text:?} is ambiguous: write {whole} for the network, or {host} for the one address"));
        }
        Ok(Network(match (network.addr().to_canonical(), network.prefix_len().checked_sub(96)) {
            (IpAddr::V4(mapped), Some(prefix)) => Ipv4Net::new(mapped, prefix).map_or(network, IpNet::V4),
            _ => network,
        }))
    }
}

pub fn is_within(networks: &[Network], address: IpAddr) -> bool {
    let address = address.to_canonical();
    networks.iter().any(|network| network.contains(&address))
}
