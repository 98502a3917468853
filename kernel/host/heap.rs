//! Starts the heap in huge pages. A start would otherwise take some hundreds of page faults to grow it,
//! which cost several times as much as clearing a huge page does.

const HUGE_PAGE: usize = 2 << 20;
/// A plain start fits in the first page, and the second takes no memory until it is used.
const ADVISED_BYTES: usize = 2 * HUGE_PAGE;

/// This is advisory: if the kernel has no huge page available, the heap grows as usual.
pub fn enable_huge_pages() {
    // SAFETY: the block is this function's own and is never read; the advice covers a part of it.
    unsafe {
        // Once glibc has seen a block of this size freed, it takes the next from the heap and keeps it there.
        libc::free(std::hint::black_box(libc::malloc(ADVISED_BYTES + HUGE_PAGE)));
        let block = libc::malloc(ADVISED_BYTES + HUGE_PAGE);
        let padding = block.wrapping_add(1).align_offset(HUGE_PAGE) + 1;
        libc::madvise(block.wrapping_add(padding), ADVISED_BYTES, libc::MADV_HUGEPAGE);
        // The padding stays allocated and untouched, so that later allocations fall inside the huge pages.
        std::hint::black_box(libc::realloc(block, padding));
    }
}
