//! Where traces go, from the settings or from the `OTEL_` variables.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{environment::Environment, section::Section};

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TracingSettings {}

pub(super) fn check_tracing(_: &mut Option<TracingSettings>, _: &Section, _: Environment) {}
