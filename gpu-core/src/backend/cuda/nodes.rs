//! Graphs whose nodes the host updates.

use super::context::Cuda;
use super::helpers::Movers;
use super::{graph, record};
use crate::Result;
use crate::backend::driver::{Nodes, Raw};
use crate::backend::{Command, Edge};

pub(super) struct Plain {
    movers: Option<Movers>,
    /// One for each command. A call's has the outline of the work that it holds.
    nodes: Vec<(Raw, record::Outline)>,
}

impl Plain {
    /// Fills an empty graph, with the device current.
    pub unsafe fn add(
        cuda: &Cuda,
        graph: Raw,
        commands: &[Command<'_>],
        edges: &[Edge],
    ) -> Result<Self> {
        // Loading them now would wait for the device.
        let movers = cuda.movers.get().copied();
        let is_moved = |command: &Command<'_>| movers.is_some() && Movers::take(command);
        let is_launch = |command: &Command<'_>| matches!(command, Command::Launch(_));
        let mut nodes = Vec::with_capacity(commands.len());
        // SAFETY: the caller vouches for the commands, and each edge joins two nodes of this graph.
        unsafe {
            for command in commands {
                let add = |command: &Command<'_>| graph::add(cuda, graph.cast(), command);
                nodes.push(match (command, movers.filter(|_| is_moved(command))) {
                    (Command::Call(call), _) => record::add(cuda, graph, call)?,
                    (_, Some(movers)) => {
                        let node = movers.with_launch(command, |it| add(&Command::Launch(*it)))?;
                        (node, Vec::new())
                    }
                    _ => (add(command)?, Vec::new()),
                });
            }
            let links = edges.iter().map(|edge| {
                let [from, to] = [&commands[edge.from], &commands[edge.to]];
                let waits = is_launch(to) || (is_moved(to) && movers.is_some_and(|it| it.wait));
                let early = edge.early && waits && (is_launch(from) || is_moved(from));
                (nodes[edge.from].0, nodes[edge.to].0, early)
            });
            graph::link(cuda, graph.cast(), links)?;
        }
        Ok(Self { movers, nodes })
    }
}

impl Nodes<Cuda> for Plain {
    unsafe fn update(
        &mut self,
        cuda: &Cuda,
        executable: Raw,
        index: usize,
        command: &Command<'_>,
    ) -> Result<()> {
        let (node, outline) = &self.nodes[index];
        // SAFETY: the node is the executable's own, and the caller vouches for the command.
        unsafe {
            let set = |new: &Command<'_>| graph::update(cuda, executable.cast(), node.cast(), new);
            match (command, &self.movers) {
                (Command::Call(call), _) => record::update(cuda, executable, *node, outline, call),
                (_, Some(movers)) => movers.with_launch(command, |it| set(&Command::Launch(*it))),
                _ => set(command),
            }
        }
    }
}
