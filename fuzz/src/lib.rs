//! What the fuzz targets check.

use gpu_image::{Bundle, Format, Program};

/// Parses `bytes` if they are in `format`. Whatever parses must be usable, and must survive
/// being written to a bundle.
pub fn check(format: Format, bytes: &[u8]) {
    if Format::detect(bytes).ok() != Some(format) {
        return;
    }
    let Ok(bundle) = Bundle::parse(bytes) else {
        return;
    };
    for unit in bundle.units() {
        for image in unit.images() {
            assert_eq!(image.bytes().as_ptr().addr() % 16, 0);
            assert!(unit.images_for(image.target()).contains(&image));
            image.may_read_cluster_count();
            if let Some(program) = Program::new(image) {
                for kernel in image.kernels() {
                    let effects = program.effects(kernel.symbol(), 0b1011);
                    assert_eq!((effects.reads | effects.writes) & !0b1011, 0);
                }
                if let Some((early, _)) = program.starting_early(100, None) {
                    assert_eq!(early.kernels().len(), image.kernels().len());
                }
            }
            for (index, kernel) in image.kernels().iter().enumerate() {
                assert_eq!(image.find_kernel(kernel.symbol()).unwrap(), index);
                assert!(
                    kernel
                        .params()
                        .is_sorted_by(|a, b| a.offset() + a.size() <= b.offset())
                );
            }
            for (index, global) in image.globals().iter().enumerate() {
                assert_eq!(image.find_global(global.symbol()).unwrap(), index);
            }
        }
    }
    assert_eq!(Bundle::parse(&bundle.to_bytes()).unwrap(), bundle);
}
