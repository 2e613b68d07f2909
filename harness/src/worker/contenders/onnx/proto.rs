//! The messages of `onnx.proto` that hold weights, with only the fields in use.

use prost::Message;
use prost::bytes::Bytes;

/// The `data_location` of a tensor whose bytes are in another file.
pub const EXTERNAL: i32 = 1;

#[derive(Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
}

#[derive(Message)]
pub struct OperatorSet {
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Initializer>,
}

#[derive(Message)]
pub struct Initializer {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    /// All three kinds of integers are the same on the wire.
    #[prost(uint64, repeated, tag = "5")]
    pub int32_data: Vec<u64>,
    #[prost(uint64, repeated, tag = "7")]
    pub int64_data: Vec<u64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(string, tag = "8")]
    pub name: String,
    /// As `Bytes`, it is decoded without a copy.
    #[prost(bytes = "bytes", optional, tag = "9")]
    pub raw_data: Option<Bytes>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<Property>,
    #[prost(int32, tag = "14")]
    pub data_location: i32,
}

impl Initializer {
    pub fn property(&self, key: &str) -> Option<&str> {
        let found = self.external_data.iter().find(|entry| entry.key == key);
        found.map(|entry| entry.value.as_str())
    }
}

#[derive(Message)]
pub struct Property {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}
