// enable.wgsl: it stands apart because directives must come before element/f16.wgsl's declarations.
enable wgpu_cooperative_matrix;
