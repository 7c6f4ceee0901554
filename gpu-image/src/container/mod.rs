//! The vendors' containers. Each is split into plain images, so that one rule picks the image for
//! a device on every back end, and no driver parses a container that we could have checked.

pub(crate) mod decompress;
pub(crate) mod fatbin;
pub(crate) mod offload_bundle;

/// Skips the zeros with which a linker pads the containers that it joins in one section.
fn skip_padding(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|&&byte| byte == 0).count()..]
}
