//! Searching and paging the console's lists.

use futures_util::{StreamExt, stream};
use serde::Serialize;

const PAGE_SIZE: usize = 50;
/// How many of a page's rows are asked about at once. Each takes a connection.
const CONCURRENT_ROWS: usize = 8;

#[derive(Debug, Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    total: usize,
    /// From 1.
    page: usize,
    page_size: usize,
}

impl<T> Page<T> {
    /// A list may have shrunk since a link to it was made, so past its end this is its last page.
    pub fn of(mut all: Vec<T>, wanted: Option<usize>) -> Self {
        let total = all.len();
        let page = wanted.unwrap_or(1).min(total.div_ceil(PAGE_SIZE)).max(1);
        let items = all.drain((page - 1) * PAGE_SIZE..).take(PAGE_SIZE);
        Self {
            items: items.collect(),
            total,
            page,
            page_size: PAGE_SIZE,
        }
    }

    /// The same page, with something else in place of each item.
    pub fn with<U>(&self, items: impl IntoIterator<Item = U>) -> Page<U> {
        Page {
            items: items.into_iter().collect(),
            total: self.total,
            page: self.page,
            page_size: self.page_size,
        }
    }
}

/// Whether a name holds what was searched for, in any letter case.
pub fn matches(name: &str, search: &str) -> bool {
    let search = search.trim();
    search.is_empty() || name.to_lowercase().contains(&search.to_lowercase())
}

/// Runs a few at a time, and keeps their order.
pub async fn gather<F: Future>(rows: Vec<F>) -> Vec<F::Output> {
    stream::iter(rows).buffered(CONCURRENT_ROWS).collect().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_outside_the_list_is_the_nearest_one() {
        let page = |count: usize, wanted| {
            let page = Page::of(Vec::from_iter(0..count), wanted);
            (page.page, page.items.first().copied(), page.items.len())
        };
        assert_eq!(page(120, None), (1, Some(0), 50));
        assert_eq!(page(120, Some(0)), (1, Some(0), 50));
        assert_eq!(page(120, Some(2)), (2, Some(50), 50));
        assert_eq!(page(120, Some(usize::MAX)), (3, Some(100), 20));
        assert_eq!(page(100, Some(3)), (2, Some(50), 50));
        assert_eq!(page(0, Some(3)), (1, None, 0));
    }
}
