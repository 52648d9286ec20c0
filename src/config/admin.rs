//! The admin listener, and who may use it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    section::Section,
    values::{Address, Secret},
};
use crate::operation::ADMIN;

const MAX_NAME: usize = 64;

#[derive(Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct AdminSettings {
    /// Where operators and probes connect.
    #[default(Address(([127, 0, 0, 1], 9090).into()))]
    pub listen: Address,
    /// The bearer token of the operator `admin`. With neither this nor `operators`, one is kept in the state directory.
    pub token: Option<Secret>,
    /// People and programs with tokens of their own, whose names are recorded with what they do.
    pub operators: Vec<OperatorSettings>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OperatorSettings {
    /// How the history, the log and events name them.
    pub name: String,
    /// Their bearer token.
    pub token: Secret,
    /// A `viewer` reads operations, but not their answers, and changes nothing.
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Operator,
    Viewer,
}

impl AdminSettings {
    pub fn needs_random_token(&self) -> bool {
        self.token.is_none() && self.operators.is_empty()
    }
}

pub(super) fn check_admin(admin: &AdminSettings, section: &Section) {
    for (position, OperatorSettings { name, token, .. }) in admin.operators.iter().enumerate() {
        let (section, earlier) = (section.child("operators").item(position), &admin.operators[..position]);
        let is_name = !name.trim().is_empty() && name.chars().count() <= MAX_NAME && !name.contains(char::is_control);
        section.require(is_name, "name", &format!("must be 1 to {MAX_NAME} printable characters"));
        section.require(name != ADMIN, "name", "belongs to whoever has `admin.token`");
        section.require(earlier.iter().all(|other| other.name != *name), "name", "is given to two operators");
        let mut tokens = earlier.iter().map(|other| &other.token).chain(&admin.token);
        section.require(!tokens.any(|other| other == token), "token", "is shared, so it would not say who is calling");
    }
}
