//! Reads any bytes as a case file, and runs what it accepts on the CPU. Nothing may panic.
#![no_main]

use anyops::case::{Case, Target};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Case::from_bytes(bytes);
    if let Some(bytes) = with_header_length_mended(bytes) {
        _ = replay(&bytes);
    }
});

/// Without this, the reader would refuse every change that lengthens or shortens the header.
fn with_header_length_mended(bytes: &[u8]) -> Option<Vec<u8>> {
    let rest = bytes.get(8..)?;
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<serde_json::Value>();
    values.next()?.ok()?;
    let padding = rest[values.byte_offset()..].iter().take_while(|&&byte| byte == b' ').count();
    Some([&((values.byte_offset() + padding) as u64).to_le_bytes(), rest].concat())
}

fn replay(bytes: &[u8]) -> Result<(), anyops::Error> {
    let case = Case::from_bytes(bytes)?;
    case.mismatches(&case.prepare(Target::Cpu)?.outputs()?).map(drop)
}
