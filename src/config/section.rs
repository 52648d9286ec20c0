//! What checks report through. A section knows the names and lines of its settings.

use std::cell::RefCell;

use super::{
    error::{ConfigError, ConfigErrors, SettingSegment},
    file::{YamlNode, YamlValue},
    values::ConfigDuration,
};

pub struct Diagnostics {
    pub errors: RefCell<ConfigErrors>,
    pub warnings: RefCell<ConfigErrors>,
}

/// A `setting` in these methods is relative to the section, and may have dots, as `retry.when` does.
#[derive(Clone)]
pub struct Section<'a> {
    name: Vec<SettingSegment>,
    /// The section's own node if it is written, or else the nearest one around it.
    node: &'a YamlNode,
    is_written: bool,
    /// Set where a value could not be read. Checks see its default then, so what they find may be untrue.
    is_muted: bool,
    diagnostics: &'a Diagnostics,
}

impl<'a> Section<'a> {
    pub fn root(tree: &'a YamlNode, diagnostics: &'a Diagnostics) -> Section<'a> {
        Section { name: Vec::new(), node: tree, is_written: true, is_muted: tree.is_invalid(), diagnostics }
    }

    /// The entry with exactly this name, dots and all.
    pub fn child(&self, name: &str) -> Section<'a> {
        self.descend(SettingSegment::Key(name.into()), self.node.get(name))
    }

    pub fn item(&self, index: usize) -> Section<'a> {
        match &self.node.value {
            YamlValue::List(items) => self.descend(SettingSegment::Index(index), items.get(index)),
            // A list of one, without its brackets.
            _ => self.clone(),
        }
    }

    pub fn renamed(self, name: &str) -> Section<'a> {
        Section { name: vec![SettingSegment::Key(name.into())], ..self }
    }

    /// For a check that reads these settings too. It reports nothing if any part of them could not be read.
    pub fn depending_on(&self, settings: &[&str]) -> Section<'a> {
        Section { is_muted: self.is_muted || !settings.iter().all(|setting| self.is_valid(setting)), ..self.clone() }
    }

    pub fn is_valid(&self, setting: &str) -> bool {
        let found = self.find(setting);
        !(found.is_muted || found.is_written && found.node.contains_invalid())
    }

    /// Whether the file has this setting.
    pub fn has(&self, setting: &str) -> bool {
        let found = self.find(setting);
        found.is_written && found.line() > 0 && !matches!(found.node.value, YamlValue::Null)
    }

    pub fn is_muted(&self) -> bool {
        self.is_muted || self.diagnostics.errors.borrow().is_truncated()
    }

    pub fn line(&self) -> usize {
        self.node.position.line
    }

    pub fn error(&self, setting: &str, cause: impl Into<String>) {
        self.find(setting).report(&self.diagnostics.errors, cause.into());
    }

    pub fn warn(&self, setting: &str, cause: impl Into<String>) {
        self.find(setting).report(&self.diagnostics.warnings, cause.into());
    }

    pub fn require(&self, holds: bool, setting: &str, cause: &str) {
        if !holds {
            self.error(setting, cause);
        }
    }

    pub fn positive(&self, setting: &str, duration: ConfigDuration) {
        self.require(!duration.is_zero(), setting, "must be longer than 0s");
    }

    /// The value of `result`, or else its error is reported.
    pub fn ok<T>(&self, setting: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|cause| self.error(setting, cause)).ok()
    }

    fn find(&self, setting: &str) -> Section<'a> {
        setting.split('.').fold(self.clone(), |section, name| section.child(name))
    }

    fn descend(&self, segment: SettingSegment, node: Option<&'a YamlNode>) -> Section<'a> {
        let node = node.filter(|_| self.is_written);
        Section {
            name: self.name.iter().cloned().chain([segment]).collect(),
            node: node.unwrap_or(self.node),
            is_written: node.is_some(),
            is_muted: self.is_muted || node.is_some_and(YamlNode::is_invalid),
            diagnostics: self.diagnostics,
        }
    }

    fn report(&self, list: &RefCell<ConfigErrors>, cause: String) {
        if !self.is_muted {
            list.borrow_mut().push(ConfigError::at(self.node.position, cause).within(&self.name));
        }
    }
}
