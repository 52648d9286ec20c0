//! A backend's connection, as servers really end one.
