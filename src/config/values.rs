//! The small value types that settings are written in.

use std::{
    fmt,
    marker::PhantomData,
    net::{SocketAddr, ToSocketAddrs},
    ops::Deref,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use serde::{Deserialize, Deserializer, de};

use super::file::boolean;

/// Makes a type with `FromStr` a setting that is written as text.
macro_rules! deserialize_from_str {
    ($($type:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.trim().parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string"})
            }
        }
    )+};
}
pub(super) use deserialize_from_str;

/// Gives a newtype its inner value's methods.
macro_rules! impl_deref {
    ($($type:ty => $inner:ty),+) => {$(
        impl std::ops::Deref for $type {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }
    )+};
}
pub(super) use impl_deref;

deserialize_from_str!(ConfigDuration, Size, Address, Statuses, Secret, File);
impl_deref!(ConfigDuration => Duration, Size => usize, Address => SocketAddr, Secret => str);

/// A duration: `250ms`, `30s`, `1h30m`, `7d`.
///
/// It is parsed here because humantime refuses `.5s` and `0.001h`, and jiff refuses `1.5d` and `30s1m`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct ConfigDuration(pub Duration);

const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const CENTURY_IN_MS: f64 = 36_500.0 * 86_400_000.0;

impl ConfigDuration {
    pub(super) const fn secs(seconds: u64) -> ConfigDuration {
        ConfigDuration(Duration::from_secs(seconds))
    }
}

impl FromStr for ConfigDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<ConfigDuration, String> {
        let wrong = || format!("{text:?} is not a duration such as 250ms, 30s, 1h30m or 7d");
        let (mut rest, mut millis) = (if text == "0" { "0s" } else { text }, 0.0);
        loop {
            let (number, after) = rest.split_at(rest.find(char::is_alphabetic).ok_or_else(wrong)?);
            let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
            // `1M` could be a month.
            let scale = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit) && unit != "M");
            let number = number.trim().parse::<f64>().ok().filter(|number| number.is_sign_positive());
            millis += number.ok_or_else(wrong)? * scale.ok_or_else(wrong)?.1 as f64;
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        if millis > CENTURY_IN_MS {
            return Err(format!("{text:?} is longer than a hundred years"));
        }
        Ok(ConfigDuration(Duration::from_millis(millis.round() as u64)))
    }
}

impl fmt::Display for ConfigDuration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.as_millis() as u64;
        let fits = UNITS.into_iter().find(|(_, scale)| millis >= *scale && millis.is_multiple_of(*scale));
        let (unit, scale) = fits.unwrap_or(("s", 1000));
        write!(out, "{}{unit}", millis / scale)
    }
}

/// A number of bytes: `512KiB`, `10MB`, `1024`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Size, String> {
        let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| isize::try_from(size.0).ok());
        bytes.map(|bytes| Size(bytes as usize)).ok_or(format!("{text:?} is not a size such as 512KiB, 10MB or 1024"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes if bytes.is_multiple_of(1 << 20) => write!(out, "{}MiB", bytes >> 20),
            bytes => write!(out, "{bytes}"),
        }
    }
}

/// Where to listen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
        found.map(Address).ok_or(format!("{text:?} is not an address and port such as 127.0.0.1:8080 or 0.0.0.0:8080"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// One status, or a class such as `5xx`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statuses {
    One(u16),
    Class(u16),
}

impl Statuses {
    pub fn contains(self, status: u16) -> bool {
        self == Statuses::One(status) || self == Statuses::Class(status / 100)
    }
}

pub fn is_listed(list: &[Statuses], status: u16) -> bool {
    list.iter().any(|listed| listed.contains(status))
}

impl FromStr for Statuses {
    type Err = String;

    fn from_str(text: &str) -> Result<Statuses, String> {
        match (text.parse(), text.to_ascii_lowercase().as_bytes()) {
            (Ok(status @ 200..=599), _) => Ok(Statuses::One(status)),
            (_, [class @ b'2'..=b'5', b'x', b'x']) => Ok(Statuses::Class((class - b'0').into())),
            _ => Err(format!("{text:?} is not a status from 200 to 599, or a class such as 5xx")),
        }
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Statuses::One(status) => write!(out, "{status}"),
            Statuses::Class(class) => write!(out, "{class}xx"),
        }
    }
}

/// Text that is never shown: it has no `Debug` and no `Display`.
#[derive(Clone, PartialEq)]
pub struct Secret(String);

impl FromStr for Secret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Secret, Self::Err> {
        if text.is_empty() { Err("is empty") } else { Ok(Secret(text.into())) }
    }
}

/// A file that the settings name. It is read with them, so that a reload notices new contents.
#[derive(Clone, PartialEq)]
pub struct File {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl File {
    pub(super) fn load(&mut self, folder: &Path) -> Result<&File, String> {
        self.path = folder.join(&self.path);
        self.bytes = std::fs::read(&self.path).map_err(|error| format!("cannot read {:?}: {error}", self.path))?;
        Ok(self)
    }
}

impl FromStr for File {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<File, Self::Err> {
        if text.is_empty() { Err("is empty") } else { Ok(File { path: text.into(), bytes: Vec::new() }) }
    }
}

/// A section that `false` turns off, and `true` leaves at its defaults.
#[derive(Clone, PartialEq)]
pub struct Switch<T>(pub Option<T>);

impl<T> Deref for Switch<T> {
    type Target = Option<T>;

    fn deref(&self) -> &Option<T> {
        &self.0
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct SwitchVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + Default> de::Visitor<'de> for SwitchVisitor<T> {
            type Value = Switch<T>;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a map of settings, or false")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Switch<T>, E> {
                let on = boolean(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))?;
                Ok(Switch(on.then(T::default)))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Switch<T>, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(map)).map(|section| Switch(Some(section)))
            }
        }

        deserializer.deserialize_any(SwitchVisitor(PhantomData))
    }
}
