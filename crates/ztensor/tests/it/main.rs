//! The library, through its public API.

mod craft;
mod cross_format;
mod damage;
mod engine;
mod fixture;
mod formats;
mod handmade;
mod impostors;
mod limits;
mod metadata;
mod planes;
mod round_trip;
mod scale;
mod shards;
mod upstream_api;
mod writing;
mod zt_layouts;
