//! The steps from a file and flags to a `Config`. Each step reports its errors and goes on, as far as it can.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

use super::{
    check::{Config, check},
    error::{ConfigError, ConfigErrors, SettingSegment},
    file::{
        Environment, MAP_BYTES, MAX_FILE_BYTES, SizeLimit, YamlNode, YamlValue, deserialize, expand_variables,
        parse_yaml,
    },
    routes::Route,
    settings::Settings,
    state_dir::variable,
};

/// Where settings come from. It is kept, so that a reload reads them the same way.
#[derive(Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    /// Values from flags, each with the setting that it overrides, such as `admin.listen`.
    pub overrides: Vec<(&'static str, String)>,
}

impl Source {
    pub fn load(&self) -> Result<Config, ConfigErrors> {
        let text = self.file.as_deref().map_or(Ok(String::new()), read_text)?;
        self.parse(&text, &variable)
    }

    pub fn parse(&self, text: &str, environment: Environment) -> Result<Config, ConfigErrors> {
        self.parse_without(&[], text, environment)
    }

    /// As if the file lacked these top-level sections, so the variables and files that they name need not exist.
    pub fn parse_without(
        &self,
        omitted: &[&str],
        text: &str,
        environment: Environment,
    ) -> Result<Config, ConfigErrors> {
        let mut errors = ConfigErrors::new(self.file.as_deref());
        match self.read_settings(omitted, text, environment, &mut errors) {
            Ok((settings, tree)) => check(settings, &tree, self.file.as_deref(), environment, errors),
            Err(error) => Err(with_last(errors, error)),
        }
    }

    fn read_settings(
        &self,
        omitted: &[&str],
        text: &str,
        environment: Environment,
        errors: &mut ConfigErrors,
    ) -> Result<(Settings, YamlNode), ConfigError> {
        let limit = &mut SizeLimit::default();
        let mut tree = parse_yaml(text, limit, errors)?;
        // As in Compose files, a top-level name that starts with `x-` only holds anchors.
        if let YamlValue::Map(entries) = &mut tree.value {
            entries.retain(|name, _| !name.starts_with("x-") && !omitted.contains(&&**name));
        }
        // An overridden value may name a variable that is not set, and a flag is never expanded.
        self.overrides.iter().for_each(|(setting, _)| tree.set(setting, YamlNode::default()));
        expand_variables(&mut tree, environment, limit, errors)?;
        self.overrides.iter().for_each(|(setting, flag)| tree.set(setting, flag.as_str().into()));

        for own in ["path", "name"] {
            let setting = ["defaults", own].map(|name| SettingSegment::Key(name.into()));
            if let Some(node) = tree.find_mut(&setting[..1]).and_then(|defaults| defaults.remove(own)) {
                errors.push(ConfigError::at(node.position, "belongs to a route, not to the defaults").within(&setting));
            }
        }
        // Routes come last, so that an error in `defaults` is reported there, and is not inherited.
        let mut routes = tree.remove("routes").unwrap_or_default();
        let mut settings: Settings = deserialize(&mut tree, &[], errors);
        settings.routes =
            read_routes(&mut routes, tree.get("defaults").unwrap_or(&YamlNode::default()), limit, errors)?;
        tree.set("routes", routes);
        Ok((settings, tree))
    }
}

/// Reads data that is built into the program, in the spellings of the settings.
pub fn from_yaml<T: DeserializeOwned + Default>(text: &str) -> Result<T, ConfigErrors> {
    let mut errors = ConfigErrors::new(None);
    let value = match parse_yaml(text, &mut SizeLimit::default(), &mut errors) {
        Ok(mut tree) => deserialize(&mut tree, &[], &mut errors),
        Err(error) => return Err(with_last(errors, error)),
    };
    if errors.is_empty() { Ok(value) } else { Err(errors) }
}

fn with_last(mut errors: ConfigErrors, error: ConfigError) -> ConfigErrors {
    errors.push(error);
    errors
}

/// Leaves `routes` a list in which every route has its defaults.
fn read_routes(
    routes: &mut YamlNode,
    defaults: &YamlNode,
    limit: &mut SizeLimit,
    errors: &mut ConfigErrors,
) -> Result<Vec<Route>, ConfigError> {
    let every_path = || {
        let entries = [("path".into(), "/{*path}".into()), ("name".into(), "default".into())];
        vec![YamlNode { position: defaults.position, value: YamlValue::Map(entries.into()) }]
    };
    let mut nodes = match std::mem::take(&mut routes.value) {
        YamlValue::List(nodes) => nodes,
        YamlValue::Null => every_path(),
        YamlValue::Map(entries) if entries.is_empty() => every_path(),
        value => vec![YamlNode { position: routes.position, value }],
    };
    let (mut list, inherited) = (Vec::new(), defaults.size());
    for (index, node) in nodes.iter_mut().enumerate() {
        let setting = [SettingSegment::Key("routes".into()), SettingSegment::Index(index)];
        let segments = match node.get("path").map(|path| &path.value) {
            Some(YamlValue::Text(path)) => path.matches('/').count(),
            _ => 0,
        };
        let bytes = size_of::<Route>() + segments * MAP_BYTES + inherited;
        limit.add(bytes, node.position).map_err(|error| error.within(&setting))?;
        node.inherit(defaults);
        list.push(deserialize(node, &setting, errors));
    }
    routes.value = YamlValue::List(nodes);
    Ok(list)
}

/// UTF-8, or the UTF-16 that Windows tools write.
pub fn read_text(file: &Path) -> Result<String, ConfigErrors> {
    read_and_decode(file).map_err(|error| with_last(ConfigErrors::new(Some(file)), error))
}

fn read_and_decode(file: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| ConfigError::new(format!("cannot be read: {error}")))? > MAX_FILE_BYTES {
        return Err(ConfigError::new(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
            .map_err(|_| ConfigError::new("is not valid UTF-16; save it as UTF-8"))
    };
    match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(str::to_owned).map_err(|error| {
            let line = 1 + memchr::memchr_iter(b'\n', &rest[..error.valid_up_to()]).count();
            ConfigError::on_line(line, "is not UTF-8; save the file as UTF-8")
        }),
    }
}
