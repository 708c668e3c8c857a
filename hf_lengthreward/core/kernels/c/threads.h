// Work on the threads of torch's own OpenMP. So the build needs no OpenMP, and no second pool competes for the cores.

typedef void Work(void *job, whole first, whole end);

typedef struct {
    Work *work;
    void *job;
    whole count, shares, taken;
} Shares;

static void (*start_team)(void (*)(void *), void *, unsigned, unsigned);

void use_threads(void (*start)(void (*)(void *), void *, unsigned, unsigned)) { start_team = start; }

// A team may have fewer threads than were asked for, so each goes on until no share is left.
static void take_shares(void *data) {
    Shares *s = data;
    for (whole share; (share = __atomic_fetch_add(&s->taken, 1, __ATOMIC_RELAXED)) < s->shares;)
        s->work(s->job, s->count * share / s->shares, s->count * (share + 1) / s->shares);
}

// Cuts the numbers below `count` into one run for each thread, and does the `work` for each run.
static void in_parallel(Work *work, void *job, whole count, whole threads) {
    if (start_team && threads > 1 && count > 1)
        start_team(take_shares, &(Shares){work, job, count, LEAST(threads, count), 0}, threads, 0);
    else if (count > 0) work(job, 0, count);
}

// Waking the threads costs more than a little work does.
INLINE whole threads_for(whole operations, whole threads) { return operations > 50000 ? threads : 1; }
