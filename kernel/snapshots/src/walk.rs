//! Walks the directory tree and applies the budgets. What exceeds one is omitted, so no project is too large.

use std::collections::VecDeque;

use panto_base::jobs::Sender;

use crate::error::{Error, Result, check_cancelled};
use crate::options::Budget;
use crate::scan::{Charge, Directory, Node, Request, Scanner, Scope};
use crate::threads::map_items;
use crate::tree::{DIRECTORY, Entry, FILE, Reason, SYMLINK};

/// The budgets are checked between batches of directories, so that the result does not depend on thread timing.
const BATCH_SIZE: usize = 512;
const IGNORED_BATCH_SIZE: usize = 16;
const MIN_PARALLEL_BATCH_SIZE: usize = 12;

#[derive(Default)]
struct Queue {
    requests: VecDeque<Request>,
    entry_count: u64,
}

struct Walk<'a, 'b> {
    scanner: &'b Scanner<'a>,
    directories: Vec<Directory<'a>>,
    normal: Queue,
    ignored: Queue,
}

impl<'a> Walk<'a, '_> {
    fn get_queue(&mut self, charge: Charge) -> &mut Queue {
        if charge == Charge::Ignored { &mut self.ignored } else { &mut self.normal }
    }

    fn take_batch(&mut self) -> Vec<Request> {
        let options = self.scanner.options;
        let (queue, size, budget, reason) = if self.normal.requests.is_empty() {
            (&mut self.ignored, IGNORED_BATCH_SIZE, options.ignored_budget, Reason::Ignored)
        } else {
            (&mut self.normal, BATCH_SIZE, options.budget, Reason::Excess)
        };
        let mut batch = Vec::new();
        for request in queue.requests.drain(..size.min(queue.requests.len())) {
            if let Some((directory_index, node_index)) = request.parent {
                let node = &mut self.directories[directory_index].nodes[node_index];
                let was_omitted = node.base_entry == Some(Entry::omitted(reason, 0));
                if request.charge != Charge::Exempt && (was_omitted || queue.entry_count >= budget.max_files) {
                    node.omit(reason);
                    continue;
                }
            }
            batch.push(request);
        }
        batch
    }

    fn add_directory(&mut self, directory: Directory<'a>) {
        for (node_index, node) in directory.nodes.iter().enumerate() {
            let queue = if node.charge == Charge::Ignored { &mut self.ignored } else { &mut self.normal };
            queue.entry_count += u64::from(node.charge != Charge::Exempt);
            if node.entry.kind() == DIRECTORY {
                let request = Request {
                    path: [&directory.request.path, &node.name[..], b"/"].concat(),
                    parent: Some((self.directories.len(), node_index)),
                    rules: Some(directory.rules.clone()),
                    scope: node.scope,
                    charge: node.charge,
                    depth: directory.request.depth + 1,
                    stamp: if node.is_stable { node.stamp } else { 0 },
                };
                self.get_queue(node.charge).requests.push_back(request);
            }
        }
        self.directories.push(directory);
    }
}

/// Omits the files with this `charge` that exceed `budget`: the largest, or for ignored files the deepest.
fn apply_budget(directories: &mut [Directory], charge: Charge, mut budget: Budget, reason: Reason) {
    let mut files: Vec<(usize, &mut Node)> = Vec::new();
    for directory in directories {
        let rank = if charge == Charge::Ignored { directory.request.depth } else { 0 };
        for node in &mut directory.nodes {
            if node.charge != charge || !matches!(node.entry.kind(), FILE | SYMLINK) {
                continue;
            } else if node.base_entry == Some(Entry::omitted(reason, node.stamp)) {
                node.omit(reason);
            } else {
                files.push((rank, node));
            }
        }
    }
    let total_bytes: u64 = files.iter().map(|(_, node)| node.size).sum();
    if total_bytes <= budget.max_bytes && files.len() as u64 <= budget.max_files {
        return;
    }
    files.sort_by_key(|(rank, node)| (*rank, node.size));
    for (_, node) in files {
        if node.size > budget.max_bytes || budget.max_files == 0 {
            node.omit(reason);
        } else {
            budget.max_bytes -= node.size;
            budget.max_files -= 1;
        }
    }
}

/// Returns the covered directories, each after its parent.
pub fn walk_tree<'a>(scanner: &Scanner<'a>, sender: &Sender) -> Result<Vec<Directory<'a>>> {
    let mut walk = Walk { scanner, directories: Vec::new(), normal: Queue::default(), ignored: Queue::default() };
    walk.normal.requests.push_back(Request {
        path: Vec::new(),
        parent: None,
        rules: None,
        scope: Scope::Normal,
        charge: Charge::Exempt,
        depth: 1,
        stamp: 0,
    });
    while !walk.normal.requests.is_empty() || !walk.ignored.requests.is_empty() {
        check_cancelled(sender)?;
        let batch = walk.take_batch();
        let listings =
            map_items(&batch, batch.len() >= MIN_PARALLEL_BATCH_SIZE, |request| scanner.list_directory(request));
        for (request, listing) in batch.into_iter().zip(listings) {
            match (listing, request.parent) {
                (Ok(listing), _) => walk.add_directory(Directory {
                    request,
                    rules: listing.rules,
                    stamps: listing.stamps,
                    nodes: listing.nodes,
                }),
                (Err(entry), Some((directory_index, node_index))) => {
                    walk.directories[directory_index].nodes[node_index].entry = entry;
                }
                (Err(_), None) => return Err(Error::new("io", "the root directory cannot be listed")),
            }
        }
    }
    // The number of files that are not ignored is limited by directory, above.
    let budget = Budget { max_files: u64::MAX, ..scanner.options.budget };
    apply_budget(&mut walk.directories, Charge::Normal, budget, Reason::Large);
    apply_budget(&mut walk.directories, Charge::Ignored, scanner.options.ignored_budget, Reason::Ignored);
    Ok(walk.directories)
}
