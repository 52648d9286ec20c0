//! The console in headless Chromium, in front of the real binary.

#[path = "../support/mod.rs"]
mod support;

mod browser;
mod correcting;
mod health;
mod navigation;
mod searching;
mod shop;
mod stories;
mod verdicts;
