//! The order in which to check a region's blocks, so that exactly the values that dominate a block are visible in it.

use rustc_hash::FxHashMap;

use crate::{Block, Ir, Region};

pub enum Step {
    /// Check the block's ops. Its values stay visible.
    Check(Block),
    Show(Block),
    Hide(Block),
}

/// A tour of the dominator tree. The unreachable blocks follow, and see every block that was checked before them.
pub fn tour(ir: &Ir, region: Region) -> Vec<Step> {
    let Search { blocks, numbers, parents, predecessors } = Search::from(ir, region.entry(ir));
    let mut children = vec![Vec::new(); blocks.len()];
    for (node, dominator) in immediate_dominators(&parents, &predecessors).into_iter().enumerate().skip(1).rev() {
        children[dominator].push(node);
    }
    let mut steps = vec![Step::Check(blocks[0])];
    let mut path = vec![0];
    while let Some(&node) = path.last() {
        match children[node].pop() {
            Some(child) => {
                steps.push(Step::Check(blocks[child]));
                path.push(child);
            }
            None => steps.extend(path.pop().map(|node| Step::Hide(blocks[node]))),
        }
    }
    let all = region.blocks(ir).iter().copied();
    if blocks.len() < all.len() {
        steps.extend(blocks.into_iter().map(Step::Show));
        steps.extend(all.clone().filter(|block| !numbers.contains_key(block)).map(Step::Check));
        steps.extend(all.map(Step::Hide));
    }
    steps
}

/// The reachable blocks, numbered in the order in which a depth-first search finds them.
#[derive(Default)]
struct Search {
    blocks: Vec<Block>,
    numbers: FxHashMap<Block, usize>,
    parents: Vec<usize>,
    predecessors: Vec<Vec<usize>>,
}

impl Search {
    fn from(ir: &Ir, entry: Block) -> Self {
        let mut search = Self::default();
        let mut edges = vec![(0, entry)];
        while let Some((source, block)) = edges.pop() {
            let number = *search.numbers.entry(block).or_insert(search.blocks.len());
            if number == search.blocks.len() {
                search.blocks.push(block);
                search.parents.push(source);
                search.predecessors.push(Vec::new());
                edges.extend(block.terminator(ir).successors(ir).iter().rev().map(|&next| (number, next)));
            }
            search.predecessors[number].push(source);
        }
        search
    }
}

/// Semi-NCA (Georgiadis): semidominators by path compression, then each dominator as a nearest common ancestor.
fn immediate_dominators(parents: &[usize], predecessors: &[Vec<usize>]) -> Vec<usize> {
    let mut semi: Vec<usize> = (0..parents.len()).collect();
    // The least semidominator on the compressed path from a node up to its `ancestors` entry.
    let (mut least, mut ancestors) = (semi.clone(), parents.to_vec());
    let mut path = Vec::new();
    for node in (1..parents.len()).rev() {
        for &predecessor in &predecessors[node] {
            let mut top = predecessor;
            while top > node && ancestors[top] > node {
                path.push(top);
                top = ancestors[top];
            }
            while let Some(below) = path.pop() {
                (least[below], ancestors[below]) = (least[below].min(least[top]), ancestors[top]);
                top = below;
            }
            semi[node] = semi[node].min(least[predecessor]);
        }
        least[node] = semi[node];
    }
    let mut dominators = parents.to_vec();
    for node in 1..parents.len() {
        while dominators[node] > semi[node] {
            dominators[node] = dominators[dominators[node]];
        }
    }
    dominators
}
