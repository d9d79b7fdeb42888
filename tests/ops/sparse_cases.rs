//! The sparse ops' names in case files.

use anyops::case::{Case, Target};
use anyops::ndarray::array;

use crate::common::device;

#[test]
fn each_op_runs_forward_and_backward_from_a_case() {
    let on_a_line = |op: &str, options: &str| {
        let options = format!(r#"{{"batch_size": 1, "spatial_shape": [4]{options}}}"#);
        Case::new(op, &options).with_input("coords", &array![[0, 1], [0, 0]])
    };
    let (features, dense) = (array![[2.0_f32], [5.0]], array![[[5.0_f32, 2.0, 0.0, 0.0]]]);
    let cases = [
        on_a_line("sparse_conv", r#", "kind": "regular", "stride": [2], "inverse": true, "relu": true"#)
            .with_input("features", &array![[2.0_f32]])
            .with_input("weight", &array![[[-1.0_f32], [3.0]]])
            .with_input("scale", &array![10.0_f32])
            .with_expected("out_coords", &array![[0, 1], [0, 0]])
            .with_expected("output", &array![[60.0_f32], [0.0]]),
        on_a_line("sparse_max_pool", r#", "kernel_size": [2], "stride": [2]"#)
            .with_input("features", &features)
            .with_input("grad_output", &array![[7.0_f32]])
            .with_expected("output", &array![[5.0_f32]])
            .with_expected("grad_features", &array![[0.0_f32], [7.0]]),
        on_a_line("sparse_to_dense", "")
            .with_input("features", &features)
            .with_input("grad_output", &dense)
            .with_expected("output", &dense)
            .with_expected("grad_features", &features),
        Case::new("dense_to_sparse", "{}")
            .with_input("dense", &dense)
            .with_input("grad_output", &features)
            .with_expected("output", &array![[5.0_f32], [2.0]])
            .with_expected("grad_dense", &array![[[2.0_f32, 5.0, 0.0, 0.0]]]),
    ];
    for case in cases {
        for target in [Target::Cpu, Target::Device(device())] {
            let outputs = case.prepare(target).unwrap().outputs().unwrap();
            assert_eq!(case.mismatches(&outputs).unwrap(), [], "{} on {target:?}", case.op());
        }
    }
}
