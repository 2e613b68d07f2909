//! The library, through its public API.

mod engine;
mod handmade;
mod planes;
mod round_trip;
mod upstream_api;
mod writing;
mod zt_layouts;
