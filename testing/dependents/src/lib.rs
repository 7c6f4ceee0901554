//! Our own tests, and as modules each published test file that opens a CUDA device.
#![cfg(test)]

// The published files expect these at the root.
extern crate candle_core as candle;
use candle::quantized::{self, k_quants};

mod experts;
mod launchers;
mod llama;

include!(env!("PUBLISHED_TESTS"));
