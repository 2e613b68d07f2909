//! The library, through its public API.

mod craft;
mod cross_format;
mod damage;
mod editing;
mod engine;
mod fixture;
mod formats;
mod handmade;
mod impostors;
mod interrupted;
mod layers;
mod limits;
mod metadata;
mod planes;
mod requests;
mod round_trip;
mod saving;
mod scale;
mod shards;
mod slices;
mod sources;
mod supplied;
mod upstream_api;
mod writing;
mod zarr;
mod zt_layouts;
