//! The choice among the `store` commands.

use super::{copy::CopyArgs, keys::KeysArgs};
use crate::cli::failure::Failure;

#[derive(clap::Args)]
pub struct StoreArgs {
    #[command(subcommand)]
    command: StoreCommand,
}

#[derive(clap::Subcommand)]
enum StoreCommand {
    /// Copy all that is live to another store. Run it while gateways serve, and again once they have stopped
    Copy(CopyArgs),
    /// Count the entries that each encryption key is still needed for
    Keys(KeysArgs),
}

impl StoreArgs {
    pub fn run(self) -> Result<(), Failure> {
        match self.command {
            StoreCommand::Copy(copy) => copy.run(),
            StoreCommand::Keys(keys) => keys.run(),
        }
    }
}
