//! `${NAME}` and `${NAME:-fallback}` in values. What is read stays text, and is never expanded again.

use super::{
    size_limit::{SizeLimit, VALUE_BYTES},
    tree::{YamlNode, YamlValue},
};
use crate::config::error::{ConfigError, ConfigErrors, SettingSegment};

pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A value that cannot be expanded is reported to `errors`, and becomes invalid.
pub fn expand_variables(
    tree: &mut YamlNode,
    environment: Environment,
    limit: &mut SizeLimit,
    errors: &mut ConfigErrors,
) -> Result<(), ConfigError> {
    Expander { environment, limit, errors, setting: Vec::new() }.node(tree)
}

struct Expander<'a> {
    environment: Environment<'a>,
    limit: &'a mut SizeLimit,
    errors: &'a mut ConfigErrors,
    setting: Vec<SettingSegment>,
}

impl Expander<'_> {
    fn node(&mut self, node: &mut YamlNode) -> Result<(), ConfigError> {
        match &mut node.value {
            YamlValue::Text(text) if text.contains("${") => {
                let text = std::mem::take(text);
                self.text(&text, node)
            }
            YamlValue::List(items) => items
                .iter_mut()
                .enumerate()
                .try_for_each(|(index, item)| self.child(SettingSegment::Index(index), item)),
            YamlValue::Map(entries) => {
                entries.iter_mut().try_for_each(|(name, entry)| self.child(SettingSegment::Key(name.clone()), entry))
            }
            _ => Ok(()),
        }
    }

    fn child(&mut self, segment: SettingSegment, node: &mut YamlNode) -> Result<(), ConfigError> {
        self.setting.push(segment);
        self.node(node)?;
        self.setting.pop();
        Ok(())
    }

    fn text(&mut self, mut rest: &str, node: &mut YamlNode) -> Result<(), ConfigError> {
        let (mut expanded, mut is_valid) = (String::new(), true);
        while let Some((before, after)) = rest.split_once("${") {
            let (reference, after) = after.split_once('}').unzip();
            let value = reference.ok_or("`${` has no closing `}`".into()).and_then(|reference| self.look_up(reference));
            let value = value.unwrap_or_else(|cause| {
                self.errors.push(ConfigError::at(node.position, cause).within(&self.setting));
                is_valid = false;
                String::new()
            });
            // A look-up takes time even where it adds no text.
            self.limit.add(VALUE_BYTES + value.len(), node.position).map_err(|error| error.within(&self.setting))?;
            expanded.extend([before, &value]);
            rest = after.unwrap_or_default();
        }
        node.value = if is_valid { YamlValue::Text(expanded + rest) } else { YamlValue::Invalid };
        Ok(())
    }

    fn look_up(&self, reference: &str) -> Result<String, String> {
        let (name, fallback) = reference.split_once(":-").map_or((reference, None), |(name, or)| (name, Some(or)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err("write ${NAME} or ${NAME:-fallback}, with letters, digits and _ in the name".into());
        }
        if fallback.is_some_and(|fallback| fallback.contains("${")) {
            return Err("a fallback cannot read the environment again".into());
        }
        // As in a shell, the fallback also replaces an empty value.
        let value = (self.environment)(name).filter(|value| !value.is_empty() || fallback.is_none());
        value.or(fallback.map(String::from)).ok_or_else(|| format!("the environment variable {name} is not set"))
    }
}
