//! Aliases, `${NAME}` and `defaults` all copy, so a small file could fill memory. Each copy is counted first.

use crate::config::error::{ConfigError, FilePosition};

pub const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_EXPANDED_BYTES: usize = 128 << 20;

/// About what a value takes in memory, beside its text.
pub const VALUE_BYTES: usize = 64;
/// The same for a map, and for a segment of a route's path.
pub const MAP_BYTES: usize = 256;

pub const TOO_LARGE: &str = "the aliases, variables and defaults expand too far; the settings may take 128 MiB";

#[derive(Default)]
pub struct SizeLimit {
    used: usize,
}

impl SizeLimit {
    pub fn add(&mut self, bytes: usize, position: FilePosition) -> Result<(), ConfigError> {
        self.used += bytes;
        if self.used > MAX_EXPANDED_BYTES { Err(ConfigError::at(position, TOO_LARGE)) } else { Ok(()) }
    }
}
