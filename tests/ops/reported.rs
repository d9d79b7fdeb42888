//! The calls in `tests/cases`, each of which a user reported against another implementation.

use anyops::case::{Case, Target};

use crate::common::{cramped, device};

#[test]
fn every_reported_case_matches() {
    let files: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap().collect();
    assert!(!files.is_empty());
    for file in files {
        let path = file.unwrap().path();
        let case = Case::read(&path).unwrap();
        for target in [Target::Cpu, Target::Device(device()), Target::ChannelsLast(cramped())] {
            let outputs = case.prepare(target).and_then(|prepared| prepared.outputs());
            match case.expected_error() {
                Some(word) => assert!(outputs.unwrap_err().to_string().contains(word), "{path:?} on {target:?}"),
                None => {
                    assert!(case.expected().next().is_some(), "{path:?} expects nothing");
                    assert_eq!(case.mismatches(&outputs.unwrap()).unwrap(), [], "{path:?} on {target:?}");
                }
            }
        }
    }
}
