//! The example client and the JavaScript client, against the real gateway.

#[path = "../console/browser.rs"]
#[allow(dead_code, reason = "most of it is for the console")]
mod browser;
#[path = "../support/mod.rs"]
mod support;

mod javascript;
mod python;
