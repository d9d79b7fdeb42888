//! Replaying a case file.

use anyops::case::{Case, Target};
use anyops::{Error, ErrorKind};
use wasm_bindgen::prelude::*;

use crate::Gpu;

/// How a case went, in the words of `anyops replay`.
#[wasm_bindgen(getter_with_clone)]
pub struct Replay {
    pub op: String,
    pub verdict: String,
    pub details: Vec<String>,
}

#[wasm_bindgen]
impl Gpu {
    /// With `against_reference`, a case that has no answers gets them from the CPU.
    pub async fn replay(&self, file: &[u8], against_reference: bool, channels_last: bool) -> Replay {
        let target = if channels_last { Target::ChannelsLast(&self.0) } else { Target::Device(&self.0) };
        let case = Case::from_bytes(file);
        let op = case.as_ref().map_or("-", Case::op).to_owned();
        let judged = async { judge(case?, target, against_reference).await };
        let (verdict, details) = judged.await.unwrap_or_else(|error| ("REFUSED", vec![error.to_string()]));
        Replay { op, verdict: verdict.into(), details }
    }
}

async fn judge(
    mut case: Case,
    target: Target<'_>,
    against_reference: bool,
) -> Result<(&'static str, Vec<String>), Error> {
    let run = async |case: &Case, target| case.prepare(target)?.outputs_async().await;
    let outputs = match (run(&case, target).await, case.expected_error()) {
        (outputs, None) => outputs?,
        (Ok(_), Some(word)) => return Ok(("MISMATCH", vec![format!("it ran, but should be refused for {word:?}")])),
        (Err(error), Some(word)) if is_refusal(&error) && error.to_string().contains(word) => {
            return Ok(("matched", vec![format!("refused, as it should be: {error}")]));
        }
        (Err(error), Some(_)) => return Err(error),
    };
    if case.expected().next().is_none() {
        if !against_reference {
            return Ok(("ran", outputs.iter().map(|(name, value)| format!("{name}: {:?}", value.shape())).collect()));
        }
        let answers = run(&case, Target::Cpu).await?;
        case = answers.iter().fold(case, |case, (name, value)| case.with_expected(name, value.clone()));
    }
    let mismatches: Vec<_> = case.mismatches(&outputs)?.iter().map(ToString::to_string).collect();
    Ok((if mismatches.is_empty() { "matched" } else { "MISMATCH" }, mismatches))
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::TooLarge)
}
