//! What PostgreSQL and MySQL have in common: the table, the batching, and the statements that both understand.

mod database;
mod queue;
mod scan;
mod store;

pub use self::{
    database::{Database, SqlRow, SqlValue, check_schema_version},
    store::SqlStore,
};
