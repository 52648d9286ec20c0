//! The console in headless Chromium, in front of the real binary.

#[path = "../support/mod.rs"]
mod support;

mod browser;
mod correcting;
mod exporting;
mod groups;
mod health;
mod ledgers;
mod losses;
mod navigation;
mod queues;
mod searching;
mod shop;
mod stories;
mod verdicts;
