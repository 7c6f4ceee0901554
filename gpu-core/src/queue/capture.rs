//! Recording a thread's operations instead of running them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::footprint::Footprint;
use super::foreign::Foreign;
use super::list::List;
use super::monitor::Monitor;
use super::node::Node;
use super::operation::Operation;
use super::plan::{Nodes, Part, Plan};
use super::roster::Queues;
use super::slot::Slot;
use crate::order::{Access, Resource, Use};
use crate::{Error, Result};

thread_local! {
    /// This thread's captures, innermost last. With no destructor, it works in other destructors.
    static OPEN: RefCell<ManuallyDrop<Vec<Recording>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

struct Recording {
    name: *const (),
    slot: *const Slot,
    drafts: Vec<Draft>,
    /// By the resource's own address.
    kept: HashMap<usize, Kept>,
    /// The keys of the kept buffers that may yet turn out to be temporaries, oldest first.
    blanks: Vec<usize>,
    /// Memory that only the graph holds, and in which its temporaries take turns.
    scratch: Vec<(Kept, Range<u64>)>,
    monitors: Vec<Arc<Monitor>>,
    /// Counts operations.
    now: usize,
}

enum Draft {
    /// With whether they fit a native graph.
    Nodes(List, bool),
    Done(Part),
}

struct Kept {
    resource: Arc<dyn Resource>,
    access: Access,
    /// From its first use until its handle was seen to be gone.
    life: Range<usize>,
    /// The draft, step and operand of each pointer to it. `None` if they are not all known.
    pointers: Option<Vec<[usize; 3]>>,
}

#[inline]
pub(super) fn any_is_open() -> bool {
    OPEN.with_borrow(|open| !open.is_empty())
}

/// Gives `work` this thread's innermost capture of the slot, if it has one.
fn with<T>(slot: &Slot, work: impl FnOnce(&mut Recording) -> T) -> Option<T> {
    OPEN.with_borrow_mut(|open| {
        let found = open.iter_mut().rfind(|it| std::ptr::eq(it.slot, slot));
        found.map(work)
    })
}

pub(super) fn is_open(slot: &Slot) -> bool {
    with(slot, |_| ()).is_some()
}

/// Records the operation if this thread is capturing the slot and a graph can hold it.
pub(super) fn record(slot: &Slot, operation: &Operation<'_>, uses: &[Use<'_>]) -> bool {
    with(slot, |recording| recording.add(operation, uses)).unwrap_or(false)
}

/// Gives the pool back the temporaries that have been dropped, where others can stand in for them.
pub(super) fn recycle(slot: &Slot) {
    drop(with(slot, Recording::recycle));
}

/// Refuses work that would run now, though the program put it after recorded work that it depends on.
pub(super) fn refuse_overtaking(uses: &[Use<'_>]) -> Result<()> {
    let overtakes = |used: &Use<'_>, kept: &Kept| {
        std::ptr::eq(kept.resource.tracker(), used.tracker)
            && kept.access.conflicts_with(used.access)
    };
    let found = OPEN.with_borrow(|open| {
        let kept = || open.iter().flat_map(|recording| recording.kept.values());
        let mut aliased = uses.iter().filter(|used| used.is_aliased());
        aliased.any(|used| kept().any(|kept| overtakes(used, kept)))
    });
    if found {
        return Err(Error::invalid(
            "this would use a buffer now, ahead of work on it that an open capture has recorded and not run; put it on the capturing stream, or do it after replaying the graph",
        ));
    }
    Ok(())
}

/// One of this thread's captures, which ends when this is dropped. Its queue must outlive it.
pub(crate) struct Recorder {
    queues: Arc<Queues>,
    /// Its address tells the captures of a thread apart, and it keeps this on that thread.
    name: Rc<()>,
}

impl Recorder {
    pub(super) fn new(queues: &Arc<Queues>, slot: &Slot) -> Self {
        let (queues, name) = (queues.clone(), Rc::new(()));
        OPEN.with_borrow_mut(|open| {
            open.push(Recording {
                name: Rc::as_ptr(&name),
                slot,
                drafts: Vec::new(),
                kept: HashMap::new(),
                blanks: Vec::new(),
                scratch: Vec::new(),
                monitors: Vec::new(),
                now: 0,
            })
        });
        Self { queues, name }
    }

    pub fn finish(self) -> Result<Plan> {
        let plan = self.close().map(|recording| recording.finish(&self.queues));
        self.queues.runtime.check()?;
        plan.ok_or_else(|| Error::invalid("the capture has ended already"))
    }

    fn close(&self) -> Option<Recording> {
        OPEN.with_borrow_mut(|open| {
            let place = (open.iter()).position(|it| it.name == Rc::as_ptr(&self.name))?;
            let recording = open.remove(place);
            open.shrink_to_fit();
            Some(recording)
        })
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.close();
    }
}

impl Recording {
    fn add(&mut self, operation: &Operation<'_>, uses: &[Use<'_>]) -> bool {
        let (drafts, mut step) = (&mut self.drafts, 0);
        match operation {
            Operation::Node(node) => {
                let fits = node.fits_a_graph();
                if !matches!(drafts.last(), Some(Draft::Nodes(_, all_fit)) if *all_fit == fits) {
                    drafts.push(Draft::Nodes(List::default(), fits));
                }
                if let Some(Draft::Nodes(list, _)) = drafts.last_mut() {
                    step = list.steps.len();
                    Footprint::with(node.reach(), uses.iter().copied(), |it| list.push(node, it));
                }
            }
            Operation::Foreign(foreign) => {
                drafts.push(Draft::Done(Part::Foreign(Foreign::clone(foreign))))
            }
            Operation::Replay(plan) => drafts.extend(plan.parts.iter().cloned().map(Draft::Done)),
            Operation::Declare => {}
            _ => return false,
        }
        let monitors = match operation {
            Operation::Node(Node::Call(foreign, _)) | Operation::Foreign(foreign) => {
                foreign.monitor.as_slice()
            }
            Operation::Replay(plan) => &plan.monitors,
            _ => &[],
        };
        for monitor in monitors {
            self.monitors.retain(|known| !Arc::ptr_eq(known, monitor));
            self.monitors.push(monitor.clone());
        }
        for used in uses {
            let resource = used.resource.keep();
            let key = Arc::as_ptr(&resource).addr();
            let kept = self.kept.entry(key).or_insert_with(|| {
                let pointers = resource.blank().map(|_| Vec::new());
                self.blanks.extend(pointers.as_ref().map(|_| key));
                Kept {
                    resource,
                    access: used.access,
                    life: self.now..usize::MAX,
                    pointers,
                }
            });
            kept.access = kept.access.max(used.access);
            match (&mut kept.pointers, used.operand) {
                (Some(all), Some(operand)) => all.push([drafts.len() - 1, step, operand as usize]),
                _ => kept.pointers = None,
            }
        }
        self.now += 1;
        true
    }

    /// Returns the memory that the graph no longer needs.
    ///
    /// Only a buffer whose handle is gone ever shares memory, so the program cannot see it happen.
    /// Its contents must all come from the graph, and all the pointers to it must be ours to change.
    fn recycle(&mut self) -> Vec<Arc<dyn Resource>> {
        let is_dropped = |kept: &mut Kept| Arc::get_mut(&mut kept.resource).is_some();
        let is_dropped = |key: &mut usize| self.kept.get_mut(key).is_some_and(is_dropped);
        let dropped: Vec<_> = self.blanks.extract_if(.., is_dropped).collect();
        let settle = |key| {
            let kept = self.kept.get(&key).filter(|kept| kept.pointers.is_some())?;
            let range = kept.resource.blank()?;
            let mut temporary = self.kept.remove(&key)?;
            (temporary.life.end, temporary.access) = (self.now, Access::Write);
            self.share_scratch(temporary, range)
        };
        dropped.into_iter().filter_map(settle).collect()
    }

    /// Joins a temporary with scratch that was free all its life. Returns the smaller one's memory.
    fn share_scratch(&mut self, mut new: Kept, mut range: Range<u64>) -> Option<Arc<dyn Resource>> {
        let size = |range: &Range<u64>| range.end - range.start;
        let free = (self.scratch.iter_mut()).filter(|(old, _)| old.life.end <= new.life.start);
        let Some((old, place)) = free.min_by_key(|(_, it)| size(it).abs_diff(size(&range))) else {
            self.scratch.push((new, range));
            return None;
        };
        if size(&range) > size(place) {
            std::mem::swap(old, &mut new);
            std::mem::swap(place, &mut range);
        }
        old.life.end = self.now;
        let (moved, distance) = (new.pointers?, place.start.wrapping_sub(range.start));
        for &[draft, step, operand] in &moved {
            match &mut self.drafts[draft] {
                Draft::Nodes(list, _) => list.shift(step, operand, distance),
                Draft::Done(Part::Foreign(foreign)) => {
                    foreign.pointers[operand] = foreign.pointers[operand].wrapping_add(distance)
                }
                Draft::Done(Part::Nodes(_)) => unreachable!("a replay's uses have no operands"),
            }
        }
        old.pointers.get_or_insert_default().extend(moved);
        Some(new.resource)
    }

    fn finish(mut self, queues: &Arc<Queues>) -> Plan {
        drop(self.recycle());
        let parts = self.drafts.into_iter().map(|draft| match draft {
            Draft::Nodes(list, fits) => Part::Nodes(Arc::new(Nodes::new(queues, list, fits))),
            Draft::Done(part) => part,
        });
        let scratch = self.scratch.into_iter().map(|(kept, _)| kept);
        let mut resources: Vec<_> = (self.kept.into_values().chain(scratch))
            .map(|kept| (kept.resource, kept.access))
            .collect();
        // Each replay claims them in this order.
        resources.sort_unstable_by_key(|(resource, _)| std::ptr::from_ref(resource.tracker()));
        Plan {
            parts: parts.collect(),
            resources,
            monitors: self.monitors,
        }
    }
}
