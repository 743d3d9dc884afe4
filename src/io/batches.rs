//! Runs blocks of lines through a series of steps on many threads, with one answer.
//!
//! A thread reads a block and carries it through the steps while it is in that core's cache. At a
//! step that needs order, a block that is early is parked and its thread finds other work. Reading
//! stops when too much is held, so a slow consumer slows the producer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::blocks::{Block, BlockReader, CHUNK, Input, ReadOptions};
use super::decode::Codec;
use super::{counters, lock};
use crate::error::{Context, Error, Result};

/// A block and what is made from it. Batches are reused: `out` starts empty, `data` as it was left.
#[derive(Default)]
pub struct Batch<T> {
    pub block: Block,
    pub out: Vec<u8>,
    pub data: T,
}

type Work<'a, S, T> = Box<dyn Fn(&mut S, &mut Batch<T>) -> Result<()> + Sync + 'a>;

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Any,
    WithinFile,
    Total,
}

/// What to do with each batch. `S` is a thread's own scratch space, and `T` travels with the batch.
pub struct Steps<'a, S, T> {
    steps: Vec<(Order, Work<'a, S, T>)>,
    /// The first step that no longer reads the block's text.
    text_until: usize,
}

impl<S, T> Default for Steps<'_, S, T> {
    fn default() -> Self {
        Self { steps: Vec::new(), text_until: usize::MAX }
    }
}

impl<'a, S, T> Steps<'a, S, T> {
    pub fn parallel(mut self, work: impl Fn(&mut S, &mut Batch<T>) -> Result<()> + Sync + 'a) -> Self {
        self.steps.push((Order::Any, Box::new(work)));
        self
    }

    /// A step that sees all batches one at a time, in input order.
    pub fn in_order(mut self, work: impl FnMut(&mut Batch<T>) -> Result<()> + Send + 'a) -> Self {
        let work = Mutex::new(work);
        self.steps.push((Order::Total, Box::new(move |_, batch| lock(&work)(batch))));
        self
    }

    /// A step that sees each file's batches in order, and may see several files at once.
    pub fn in_file_order(mut self, work: impl Fn(&mut Batch<T>) -> Result<()> + Sync + 'a) -> Self {
        self.steps.push((Order::WithinFile, Box::new(move |_, batch| work(batch))));
        self
    }

    /// Promises that later steps do not read the text, so that waiting batches can give it up.
    pub fn without_text(mut self) -> Self {
        self.text_until = self.steps.len();
        self
    }
}

/// A file's index and a block's number in it.
type Position = (usize, u64);

/// A batch on its way.
struct Ticket<T> {
    batch: Box<Batch<T>>,
    step: usize,
    /// The bytes counted against the budget for it.
    weight: usize,
}

impl<T> Ticket<T> {
    fn position(&self) -> Position {
        (self.batch.block.file, self.batch.block.number)
    }
}

/// A file with blocks still to be read or finished.
struct Lane<'a> {
    reader: Option<Arc<BlockReader<'a>>>,
    /// A thread is opening it, or reading from its stream.
    busy: bool,
    next_block: u64,
    in_flight: usize,
    /// For each step, the block whose turn it is.
    turns: Vec<u64>,
    serial: Duration,
}

struct State<'a, T> {
    lanes: BTreeMap<usize, Lane<'a>>,
    /// The lanes that have more to read, in order.
    readable: Vec<usize>,
    next_file: usize,
    /// For each step, the position whose turn it is.
    turns: Vec<Position>,
    parked: BTreeMap<Position, Ticket<T>>,
    ready: BTreeMap<Position, Ticket<T>>,
    spare_batches: Vec<Box<Batch<T>>>,
    spare_buffers: Vec<Vec<u8>>,
    held: usize,
    /// Some input so far was compressed.
    compressed: bool,
    working: usize,
    /// The earliest error in input order, so that the message does not depend on timing.
    failure: Option<(Position, Error)>,
    /// The CPU time of each step that takes all batches in order, and the most that one file's
    /// reading or writing took. These overlap, so the longest of them bounds the run.
    step_times: Vec<Duration>,
    longest_lane: Duration,
}

struct Run<'a, S, T> {
    inputs: &'a [Input],
    options: ReadOptions,
    threads: usize,
    steps: Steps<'a, S, T>,
    on_read: &'a (dyn Fn(&mut Block) -> Result<()> + Sync),
    /// No step needs an order across files.
    independent: bool,
    state: Mutex<State<'a, T>>,
    wake: Condvar,
    stop: Arc<AtomicBool>,
}

/// Reads all the inputs, shows each block to `on_read`, and takes it through the steps.
pub fn run<'a, S: Default, T: Default + Send>(
    inputs: &'a [Input],
    options: ReadOptions,
    threads: usize,
    on_read: &'a (dyn Fn(&mut Block) -> Result<()> + Sync),
    steps: Steps<'a, S, T>,
) -> Result<()> {
    let state = Mutex::new(State {
        lanes: BTreeMap::new(),
        readable: Vec::new(),
        next_file: 0,
        turns: vec![(0, 0); steps.steps.len()],
        parked: BTreeMap::new(),
        ready: BTreeMap::new(),
        spare_batches: Vec::new(),
        spare_buffers: Vec::new(),
        held: 0,
        compressed: false,
        working: 0,
        failure: None,
        step_times: vec![Duration::ZERO; steps.steps.len()],
        longest_lane: Duration::ZERO,
    });
    let independent = steps.steps.iter().all(|(order, _)| *order != Order::Total);
    let run = Run {
        inputs,
        options,
        threads,
        steps,
        on_read,
        independent,
        state,
        wake: Condvar::new(),
        stop: Arc::default(),
    };
    let spent = std::thread::scope(|scope| -> Result<Duration> {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, || run.work()).at("cannot start a thread");
        let others: Vec<_> = (1..threads).map(spawn).collect::<Result<_>>()?;
        let own = run.work();
        Ok(others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .sum::<Duration>()
            + own)
    })?;
    let mut state = lock(&run.state);
    counters::add_parallel(
        spent.saturating_sub(state.step_times.iter().copied().fold(state.longest_lane, Duration::max)),
    );
    state.failure.take().map_or(Ok(()), |(_, error)| Err(error))
}

type Guard<'g, 'a, T> = MutexGuard<'g, State<'a, T>>;

impl<'a, S: Default, T: Default + Send> Run<'a, S, T> {
    /// One thread's loop. Returns the CPU time that it took.
    fn work(&self) -> Duration {
        let started = counters::thread_time();
        let mut scratch = S::default();
        let mut favourite = None;
        let mut state = lock(&self.state);
        loop {
            let ready = state.ready.pop_first().map(|(_, ticket)| (ticket, false));
            let Some((mut ticket, unread)) =
                ready.or_else(|| self.claim(&mut state, favourite).map(|ticket| (ticket, true)))
            else {
                if state.working == 0 {
                    self.wake.notify_all();
                    return counters::thread_time() - started;
                }
                state = self.wake.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            state.working += 1;
            drop(state);
            self.wake.notify_one();
            let position = ticket.position();
            favourite = self.independent.then_some(position.0);
            let read = if unread { self.read(&mut ticket.batch.block) } else { Ok(()) };
            state = read.and_then(|()| self.carry(ticket, &mut scratch)).unwrap_or_else(|error| {
                let mut state = lock(&self.state);
                if state.failure.as_ref().is_none_or(|(earliest, _)| position < *earliest) {
                    state.failure = Some((position, error));
                }
                self.stop.store(true, Relaxed);
                state
            });
            state.working -= 1;
        }
    }

    /// Chooses the next block to read, if any may be read now.
    fn claim(&self, state: &mut State<'a, T>, favourite: Option<usize>) -> Option<Ticket<T>> {
        let oldest = state.lanes.first_key_value().map(|(&file, _)| file);
        let failed_at = state.failure.as_ref().map_or((usize::MAX, 0), |(position, _)| *position);
        // One thread at a time works on a compressed file, so the others are allowed well ahead in later ones.
        let budget = self.threads * if state.compressed && self.inputs.len() > 1 { 12 << 20 } else { 8 * CHUNK };
        let may_read = |&file: &usize| {
            let lane = &state.lanes[&file];
            // Others wait for the oldest file, so it goes on even when they have taken all the room.
            let least = if state.held < self.threads * (32 << 20) { 2 * self.threads } else { 2 };
            let needed = Some(file) == oldest && lane.in_flight < least;
            !lane.busy && (file, lane.next_block) < failed_at && (needed || state.held < budget)
        };
        // Opening a pipe can block for good, so pipes are never read ahead, nor anything behind one.
        let regular = |file: usize| self.inputs[file].size.is_some();
        let unopened = Some(state.next_file).filter(|&file| {
            file < self.inputs.len().min(failed_at.0)
                && oldest.is_none_or(|oldest| state.held < budget && regular(file) && regular(oldest))
        });
        let own = favourite.filter(|file| state.readable.contains(file)).filter(may_read);
        let earliest = state.readable.iter().copied().find(may_read);
        let file = if self.independent { own.or(unopened).or(earliest) } else { earliest.or(unopened) }?;

        if Some(file) == unopened {
            state.next_file += 1;
            state.readable.push(file);
        }
        let lane = state.lanes.entry(file).or_insert_with(|| Lane {
            reader: None,
            busy: true,
            next_block: 0,
            in_flight: 0,
            turns: vec![0; self.steps.steps.len()],
            serial: Duration::ZERO,
        });
        let mut batch = state.spare_batches.pop().unwrap_or_default();
        (batch.block.file, batch.block.number) = (file, lane.next_block);
        batch.block.buffer = state.spare_buffers.pop().unwrap_or_default();
        batch.out.clear();
        lane.next_block += 1;
        lane.in_flight += 1;
        match lane.reader.as_ref().and_then(|reader| reader.chunks()) {
            Some(chunks) if lane.next_block == chunks => state.readable.retain(|&other| other != file),
            Some(_) => {}
            None => lane.busy = true,
        }
        state.held += CHUNK;
        Some(Ticket { batch, step: 0, weight: CHUNK })
    }

    fn read(&self, block: &mut Block) -> Result<()> {
        let file = block.file;
        let open = lock(&self.state).lanes[&file].reader.clone();
        let reader = match open {
            Some(reader) => reader,
            None => Arc::new(BlockReader::open(&self.inputs[file], self.options, &self.stop)?),
        };
        let started = counters::thread_time();
        let fetched = reader.fetch(block);
        let last = !matches!(fetched, Ok((_, false)));
        let exclusive = block.number == 0 || reader.chunks().is_none();
        if exclusive || last {
            let mut state = lock(&self.state);
            if let Some(lane) = state.lanes.get_mut(&file).filter(|_| exclusive) {
                (lane.busy, lane.reader) = (false, (!last).then(|| reader.clone()));
                lane.serial += counters::thread_time() - started;
            }
            state.compressed |= reader.codec != Codec::None;
            if last {
                state.readable.retain(|&other| other != file);
            }
            self.wake.notify_one();
        }
        reader.stitch(block, fetched)?;
        (self.on_read)(block)
    }

    /// Takes a batch through its steps until it is done or has to wait.
    fn carry(&self, mut ticket: Ticket<T>, scratch: &mut S) -> Result<Guard<'_, 'a, T>> {
        let position @ (file, number) = ticket.position();
        while let Some((order, work)) = self.steps.steps.get(ticket.step) {
            let step = ticket.step;
            if *order == Order::Any {
                work(scratch, &mut ticket.batch)?;
                ticket.step += 1;
                continue;
            }
            let mut state = lock(&self.state);
            let due = if *order == Order::Total {
                state.turns[step] == position
            } else {
                state.lanes[&file].turns[step] == number
            };
            if !due {
                if step >= self.steps.text_until {
                    state.recycle_text(&mut ticket.batch.block);
                }
                let weight = ticket.batch.block.buffer.len() + ticket.batch.out.len() + CHUNK / 16;
                state.held = state.held + weight - std::mem::replace(&mut ticket.weight, weight);
                state.parked.insert(position, ticket);
                return Ok(state);
            }
            drop(state);
            let started = counters::thread_time();
            work(scratch, &mut ticket.batch)?;
            let spent = counters::thread_time() - started;
            ticket.step += 1;

            let mut state = lock(&self.state);
            let next = if *order == Order::Total && ticket.batch.block.end.is_some() {
                (file + 1, 0)
            } else {
                (file, number + 1)
            };
            if *order == Order::Total {
                state.turns[step] = next;
                state.step_times[step] += spent;
            } else if let Some(lane) = state.lanes.get_mut(&file) {
                lane.turns[step] = next.1;
                lane.serial += spent;
            }
            if state.parked.get(&next).is_some_and(|waiting| waiting.step == step) {
                let waiting = state.parked.remove_entry(&next);
                state.ready.extend(waiting);
                self.wake.notify_one();
            }
        }
        let mut state = lock(&self.state);
        state.retire(ticket);
        Ok(state)
    }
}

impl<T> State<'_, T> {
    fn recycle_text(&mut self, block: &mut Block) {
        let reusable = !block.is_oversized();
        let buffer = std::mem::take(&mut block.buffer);
        self.spare_buffers.extend(reusable.then_some(buffer));
    }

    fn retire(&mut self, Ticket { mut batch, weight, .. }: Ticket<T>) {
        let file = batch.block.file;
        self.held -= weight;
        let huge = batch.block.buffer.len().max(batch.out.capacity()) > 16 * CHUNK;
        self.recycle_text(&mut batch.block);
        if !huge {
            self.spare_batches.push(batch);
        }
        if let Some(lane) = self.lanes.get_mut(&file) {
            lane.in_flight -= 1;
            if lane.in_flight == 0 && !self.readable.contains(&file) {
                self.longest_lane = self.longest_lane.max(lane.serial);
                self.lanes.remove(&file);
            }
        }
    }
}
