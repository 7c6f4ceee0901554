//! Graphs that patch themselves on the device.
//!
//! When the host changes a node's grid, the driver builds and uploads the node again, which costs
//! nearly half of a launch. Here all nodes follow kernels that each write some grids and
//! arguments from a table. The table is that kernel's argument, so one call replaces it, and launches
//! that are already queued keep their own. Only kernels can be patched so.

use std::ffi::c_int;

use super::api::{call, call_optional};
use super::context::Cuda;
use super::graph;
use super::helpers::{Patcher, TABLE_WORDS, Table};
use crate::backend::driver::{Nodes, Raw, output};
use crate::backend::{Command, Edge, Launch, RawKernel};
use crate::{Error, Result};

const ENTRY_WORDS: usize = 3;
const FEWEST_TO_A_TABLE: usize = 5;

// cudarc has these names only under some of its version features.
const NODE_DEVICE_UPDATABLE: c_int = 13;
const FUNCTION_CLUSTER_MUST_BE_SET: c_int = 10;
const FUNCTION_REQUIRED_CLUSTER_WIDTH: c_int = 11;

pub(super) struct Resizable {
    helpers: Patcher,
    runs: Vec<Run>,
    /// One for each command.
    places: Vec<Place>,
    uploaded: bool,
}

/// The nodes that one table holds.
struct Run {
    patcher: Raw,
    table: Box<Table>,
    entries: usize,
    /// Whether the patcher has yet to be given the table as it is now.
    changed: bool,
}

/// Where a command is in its table.
struct Place {
    run: usize,
    entry: usize,
    arguments_word: usize,
    fixed: Fixed,
}

/// What the device cannot change.
#[derive(PartialEq)]
struct Fixed {
    kernel: RawKernel,
    block: [u32; 3],
    shared_bytes: u32,
    argument_bytes: usize,
}

impl Fixed {
    fn of(launch: &Launch<'_>) -> Self {
        Self {
            kernel: launch.kernel,
            block: launch.block,
            shared_bytes: launch.shared_bytes,
            argument_bytes: launch.packed.len(),
        }
    }
}

impl Place {
    fn write(&self, table: &mut Table, launch: &Launch<'_>) {
        let [x, y, z] = launch.grid;
        let arguments = (self.arguments_word | launch.packed.len() << 16) as u32;
        let entry = &mut table[self.entry * ENTRY_WORDS..][1..ENTRY_WORDS];
        bytemuck::cast_slice_mut(entry).copy_from_slice(&[x, y, z, arguments]);
        bytemuck::cast_slice_mut(&mut table[self.arguments_word..])[..launch.packed.len()]
            .copy_from_slice(launch.packed);
    }
}

/// Deals commands out to tables, which entries fill from the front and arguments from the back.
fn place(commands: impl IntoIterator<Item = Fixed>) -> Result<Vec<Place>> {
    let (mut run, mut entry, mut arguments_word) = (0, 0, TABLE_WORDS);
    let place = |fixed: Fixed| {
        let words = fixed.argument_bytes.div_ceil(8);
        if ENTRY_WORDS + words > TABLE_WORDS {
            return Err(Error::unsupported("so many arguments in a resizable graph"));
        }
        if (entry + 1) * ENTRY_WORDS + words > arguments_word {
            (run, entry, arguments_word) = (run + 1, 0, TABLE_WORDS);
        }
        (entry, arguments_word) = (entry + 1, arguments_word - words);
        Ok(Place {
            run,
            entry: entry - 1,
            arguments_word,
            fixed,
        })
    };
    commands.into_iter().map(place).collect()
}

impl Resizable {
    /// Fills an empty graph, with the device current.
    pub unsafe fn add(
        cuda: &Cuda,
        helpers: Patcher,
        graph: Raw,
        commands: &[Command<'_>],
        edges: &[Edge],
    ) -> Result<Self> {
        let fixed = commands.iter().map(|command| {
            helpers.movers.with_launch(command, |launch| {
                // SAFETY: the kernel is loaded.
                unsafe { must_suit(cuda, launch) }.map(|()| Fixed::of(launch))
            })
        });
        let places = place(fixed.collect::<Result<Vec<_>>>()?)?;

        // Each table costs the device as much as the host would spend on a few nodes.
        let tables = places.last().map_or(0, |place| place.run + 1);
        if tables > places.len().div_ceil(FEWEST_TO_A_TABLE) {
            return Err(Error::unsupported("so many arguments in a resizable graph"));
        }

        // SAFETY: the caller vouches for the launch.
        let append =
            |it: &Launch<'_>| unsafe { graph::add(cuda, graph.cast(), &Command::Launch(*it)) };
        let (mut runs, mut nodes) = (Vec::new(), Vec::new());
        for places in places.chunk_by(|a, b| a.run == b.run) {
            let mut table = Box::new([0; TABLE_WORDS]);
            let patcher = helpers.with_patch(&table, places.len(), append)?;
            for (place, command) in places.iter().zip(&commands[nodes.len()..]) {
                helpers.movers.with_launch(command, |launch| {
                    let node = append(launch)?;
                    // SAFETY: the node is a kernel's, in a graph that has no executable yet.
                    table[place.entry * ENTRY_WORDS] = unsafe { device_handle(cuda, node) }?;
                    nodes.push(node);
                    place.write(&mut table, launch);
                    Ok(())
                })?;
            }
            runs.push(Run {
                patcher,
                table,
                entries: places.len(),
                changed: true,
            });
        }
        let inner = edges.iter().map(|edge| {
            let waits = helpers.movers.wait || matches!(commands[edge.to], Command::Launch(_));
            (nodes[edge.from], nodes[edge.to], edge.early && waits)
        });
        let roots = (0..nodes.len()).filter(|node| Edge::leading_to(edges, *node).is_empty());
        let patched = |root: usize| runs.iter().map(move |run| (run.patcher, root));
        let outer = (roots.flat_map(patched)).map(|(patcher, root)| (patcher, nodes[root], false));
        // SAFETY: all the nodes are this graph's.
        unsafe { graph::link(cuda, graph.cast(), inner.chain(outer)) }?;
        Ok(Self {
            helpers,
            runs,
            places,
            uploaded: false,
        })
    }
}

impl Nodes<Cuda> for Resizable {
    unsafe fn update(
        &mut self,
        _: &Cuda,
        _: Raw,
        index: usize,
        command: &Command<'_>,
    ) -> Result<()> {
        let place = &self.places[index];
        let run = &mut self.runs[place.run];
        self.helpers.movers.with_launch(command, |launch| {
            if Fixed::of(launch) != place.fixed {
                return Err(Error::unsupported("new blocks in a resizable graph"));
            }
            place.write(&mut run.table, launch);
            run.changed = true;
            Ok(())
        })
    }

    unsafe fn before_launch(&mut self, cuda: &Cuda, executable: Raw, stream: Raw) -> Result<()> {
        if !self.uploaded {
            // SAFETY: both handles are live. CUDA asks for this of a graph that patches itself.
            unsafe { call_optional!(cuda.api, cuGraphUpload(executable.cast(), stream.cast())) }?;
            self.uploaded = true;
        }
        for run in self.runs.iter_mut().filter(|run| run.changed) {
            self.helpers.with_patch(&run.table, run.entries, |launch| {
                // SAFETY: the patcher is the executable's own, and the table names its other nodes.
                unsafe {
                    graph::update(
                        cuda,
                        executable.cast(),
                        run.patcher.cast(),
                        &Command::Launch(*launch),
                    )
                }
            })?;
            run.changed = false;
        }
        Ok(())
    }
}

/// Refuses a kernel for which the driver does more at a launch than the patcher would.
unsafe fn must_suit(cuda: &Cuda, launch: &Launch<'_>) -> Result<()> {
    let (api, function) = (cuda.api, launch.kernel.as_ptr());
    // It checks that the grid is made of whole clusters.
    for which in [
        FUNCTION_CLUSTER_MUST_BE_SET,
        FUNCTION_REQUIRED_CLUSTER_WIDTH,
    ] {
        // SAFETY: the kernel is loaded, and the call only writes its output.
        let attribute = |out| unsafe { call!(api, cuFuncGetAttribute(out, which, function)) };
        if cuda.abilities.clusters && output(0, attribute)? != 0 {
            return Err(Error::unsupported("clusters in a resizable graph"));
        }
    }
    // It places each argument, and PTX does not say where one with a large alignment ends up.
    for (index, param) in launch.params.iter().enumerate() {
        // SAFETY: the kernel has this parameter, and the call only writes its two outputs.
        let offset = output(0, |out| unsafe {
            call_optional!(api, cuFuncGetParamInfo(function, index, out, &mut 0))
        })?;
        if offset != param.offset() {
            return Err(Error::unsupported("this layout in a resizable graph"));
        }
    }
    Ok(())
}

/// Lets kernels change a node, and returns the handle by which they name it.
unsafe fn device_handle(cuda: &Cuda, node: Raw) -> Result<u64> {
    // A `CUlaunchAttributeValue` has 64 bytes. Here they start with a flag, and then the handle.
    let mut value = [1u64, 0, 0, 0, 0, 0, 0, 0];
    let (api, node, attribute) = (cuda.api, node.cast(), NODE_DEVICE_UPDATABLE);
    // SAFETY: the caller vouches for the node, and the value has the size that the driver expects.
    unsafe {
        let value = value.as_mut_ptr().cast();
        call_optional!(api, cuGraphKernelNodeSetAttribute(node, attribute, value))?;
        call_optional!(api, cuGraphKernelNodeGetAttribute(node, attribute, value))?;
    }
    Ok(value[1])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn places(sizes: &[usize]) -> Result<Vec<Place>> {
        place(sizes.iter().map(|bytes| Fixed {
            kernel: RawKernel(0),
            block: [1; 3],
            shared_bytes: 0,
            argument_bytes: *bytes,
        }))
    }

    #[test]
    fn no_word_of_a_table_is_used_twice() {
        let size = prop_oneof![20 => 0..100usize, 1 => 0..=4056usize];
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        let outcome = runner.run(&prop::collection::vec(size, 1..200), |sizes| {
            let places = places(&sizes).unwrap();
            for (index, run) in places.chunk_by(|a, b| a.run == b.run).enumerate() {
                let mut used = [false; TABLE_WORDS];
                for (entry, place) in run.iter().enumerate() {
                    prop_assert_eq!((place.run, place.entry), (index, entry));
                    let end = (place.arguments_word * 8 + place.fixed.argument_bytes).div_ceil(8);
                    for word in (entry * 3..entry * 3 + 3).chain(place.arguments_word..end) {
                        prop_assert!(!std::mem::replace(&mut used[word], true));
                    }
                }
            }
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn a_table_is_filled_to_its_last_word_and_no_further() {
        let runs = |sizes: &[usize]| places(sizes).map(|places| places.last().unwrap().run + 1);
        assert_eq!(runs(&[0; 170]).unwrap(), 1);
        assert_eq!(runs(&[0; 171]).unwrap(), 2);
        assert_eq!(runs(&[4056]).unwrap(), 1);
        assert!(runs(&[4057]).is_err());
    }
}
