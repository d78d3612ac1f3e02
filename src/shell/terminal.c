/* Commands typed at a terminal, through libedit, which draws on stderr.
 *
 * libedit gets its keys from read_key, which also waits for events and for the terminal's signals. To show an
 * event it wipes the line being typed, prints, and has libedit draw the line again below. */
#include "cmdline/output.h"
#include "cmdline/system.h"
#include "shell/complete.h"
#include "shell/history.h"
#include "shell/shell.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { TAB_COLUMNS = 8 };

struct terminal {
    struct shell *shell;
    EditLine *editor;
    struct history_file history;
    struct buf prompt; /* as it is on the screen */
    int signal_fd;
    bool line_cancelled;
    mbstate_t key_state;
};

static struct terminal *terminal_of(EditLine *editor)
{
    void *terminal = NULL;
    (void)el_get(editor, EL_CLIENTDATA, &terminal);
    return terminal;
}

static const char *const state_names[] = {
    [PDK_STATE_CONNECTING] = "CONNECTING",   [PDK_STATE_CONNECTED] = "CONNECTED",
    [PDK_STATE_SUSPENDED] = "CONNECTING",    [PDK_STATE_RECONNECTED] = "CONNECTED",
    [PDK_STATE_LOST] = "CONNECTING",         [PDK_STATE_READ_ONLY] = "CONNECTEDREADONLY",
    [PDK_STATE_AUTH_FAILED] = "AUTH_FAILED", [PDK_STATE_CLOSED] = "CLOSED",
};

static void update_prompt(struct terminal *terminal)
{
    const struct shell *shell = terminal->shell;
    pdk_state state = shell->session.client ? pdk_session_state(shell->session.client) : PDK_STATE_CLOSED;
    terminal->prompt.len = 0;
    buf_printf(&terminal->prompt, "[zk: ");
    output_put_column(&terminal->prompt, slice_of_text(connect_servers(&shell->connect)));
    buf_printf(&terminal->prompt, "(%s) %" PRId64 "] ", state_names[state], shell->line_count);
}

static char *give_prompt(EditLine *editor)
{
    return (char *)terminal_of(editor)->prompt.data;
}

/* How many rows below the start of the prompt the cursor is. libedit knows, but does not tell. */
static size_t cursor_row(const struct terminal *terminal)
{
    int width = 0;
    (void)el_get(terminal->editor, EL_GETTC, "co", &width, NULL);
    size_t columns = (size_t)MAX(width, 2);
    size_t at = terminal->prompt.len;
    const LineInfoW *line = el_wline(terminal->editor);
    for (const wchar_t *next = line->buffer; next < line->cursor; next++) {
        size_t left = columns - at % columns;
        size_t cells = wcwidth(*next) < 0 ? strlen("^X") : (size_t)wcwidth(*next);
        if (*next == L'\n') {
            at += left;
        } else if (*next == L'\t') {
            at += TAB_COLUMNS - at % columns % TAB_COLUMNS;
        } else {
            at += cells + (wcwidth(*next) > (int)left ? left : 0); /* A wide character is not split. */
        }
    }
    return at / columns;
}

static void wipe_line(const struct terminal *terminal)
{
    (void)fputc('\r', stderr);
    for (size_t rows = cursor_row(terminal); rows > 0; rows--) {
        (void)el_set(terminal->editor, EL_ECHOTC, "-s", "up", NULL);
    }
    (void)el_set(terminal->editor, EL_ECHOTC, "-s", "cd", NULL);
}

static void draw_line(struct terminal *terminal)
{
    update_prompt(terminal);
    (void)el_set(terminal->editor, EL_REFRESH);
}

/* Leaves the line on the screen, with the cursor at its end. */
static void go_to_end(struct terminal *terminal)
{
    wipe_line(terminal);
    const LineInfoW *line = el_wline(terminal->editor);
    (void)el_cursor(terminal->editor, (int)(line->lastchar - line->cursor));
    draw_line(terminal);
}

static void suspend(struct terminal *terminal)
{
    go_to_end(terminal);
    (void)el_set(terminal->editor, EL_PREP_TERM, 0);
    (void)raise(SIGTSTP);
    signal_mask(SIG_UNBLOCK, SIGTSTP);
    signal_mask(SIG_BLOCK, SIGTSTP);
    (void)el_set(terminal->editor, EL_PREP_TERM, 1);
    draw_line(terminal);
}

static int take_signal(const struct terminal *terminal)
{
    struct signalfd_siginfo info;
    return read(terminal->signal_fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

static void handle_signal(struct terminal *terminal)
{
    switch (take_signal(terminal)) {
    case SIGINT:
        go_to_end(terminal);
        terminal->line_cancelled = true;
        break;
    case SIGTSTP:
        suspend(terminal);
        break;
    case SIGWINCH:
        el_resize(terminal->editor);
        wipe_line(terminal);
        draw_line(terminal);
        break;
    default:
        break;
    }
}

/* 1 for a key, 0 at the end of input, -1 to abandon the line. */
static int read_key(EditLine *editor, wchar_t *key)
{
    struct terminal *terminal = terminal_of(editor);
    struct events *events = &terminal->shell->events;
    while (!terminal->line_cancelled) {
        struct pollfd sources[] = {
            {terminal->signal_fd, POLLIN, 0}, {events->ready_fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
        (void)poll(sources, ARRAY_COUNT(sources), -1);
        if (sources[0].revents) {
            handle_signal(terminal);
            continue;
        }
        if (sources[1].revents) {
            wipe_line(terminal);
            events_show(events);
            draw_line(terminal);
        }
        char byte;
        if (!sources[2].revents) {
            continue;
        }
        if (read(STDIN_FILENO, &byte, 1) != 1) {
            return 0;
        }
        size_t used = mbrtowc(key, &byte, 1, &terminal->key_state);
        if (used == (size_t)-1) {
            terminal->key_state = (mbstate_t){0};
            el_beep(editor);
        } else if (used != (size_t)-2) {
            return 1;
        }
    }
    return -1;
}

/* While a quoted word can go on, the cursor waits before its closing quote. */
static void replace_word(EditLine *editor, const char *old_word, const struct completion *completion)
{
    const char *word = (const char *)completion->word.data;
    const LineInfoW *line = el_wline(editor);
    bool quoted = *word != '/' && word[completion->word.len - 1] == *word && strchr("\"'", *word);
    bool quote_follows = quoted && line->cursor < line->lastchar && *line->cursor == (wchar_t)*old_word;
    (void)el_cursor(editor, quote_follows);
    el_deletestr(editor, (int)mbstowcs(NULL, old_word, 0) + quote_follows);
    (void)el_insertstr(editor, word);
    if (completion->finished) {
        (void)el_insertstr(editor, " ");
    } else if (quoted) {
        (void)el_cursor(editor, -1);
    }
}

static unsigned char on_tab(EditLine *editor, int key)
{
    (void)key;
    struct terminal *terminal = terminal_of(editor);
    const LineInfo *line = el_line(editor);
    char *typed = must_format("%.*s", (int)(line->cursor - line->buffer), line->buffer);
    struct completion completion = complete(terminal->shell, typed);
    if (completion.choices.len > 0) {
        wipe_line(terminal);
        output_write(stderr, buf_slice(&completion.choices));
        draw_line(terminal);
    }
    bool found = completion.word.len > 0;
    if (found) {
        replace_word(editor, typed + completion.word_start, &completion);
    }
    buf_free(&completion.word);
    buf_free(&completion.choices);
    free(typed);
    return found ? CC_REFRESH : CC_REFRESH_BEEP;
}

static void open_editor(struct terminal *terminal)
{
    EditLine *editor = terminal->editor = el_init("paddock", stdin, stderr, stderr);
    ASSERT(editor);
    history_file_open(&terminal->history);
    (void)el_set(editor, EL_CLIENTDATA, terminal);
    (void)el_set(editor, EL_EDITOR, "emacs");
    (void)el_set(editor, EL_PROMPT, give_prompt);
    (void)el_set(editor, EL_HIST, history, terminal->history.lines);
    (void)el_wset(editor, EL_GETCFN, read_key);
    /* The narrow form of this call leaks its two strings. */
    (void)el_wset(editor, EL_ADDFN, L"complete", L"Complete a command or a path", on_tab);
    static const char *const bindings[][2] = {
        {"^R", "em-inc-search-prev"}, {"^W", "ed-delete-prev-word"}, {"\\e[3~", "ed-delete-next-char"},
        {"\\e[1;5C", "em-next-word"}, {"\\e[1;5D", "ed-prev-word"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(bindings); i++) {
        (void)el_set(editor, EL_BIND, bindings[i][0], bindings[i][1], NULL);
    }
    /* Only the user's own: given no name, libedit may also run an .editrc in the current folder. */
    const char *home = getenv("HOME");
    char *settings = must_format("%s/.editrc", home ? home : "");
    (void)el_source(editor, settings);
    free(settings);
    /* Last, since choosing vi's keys drops every binding. */
    (void)el_set(editor, EL_BIND, "^I", "complete", NULL);
}

static const struct termios *modes_to_restore; /* A signal handler has no argument to find them in. */

static void restore_modes_and_die(int number)
{
    /* After Ctrl-Z the terminal is another program's, with modes of its own. */
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (foreground < 0 || foreground == getpgrp()) {
        (void)tcsetattr(STDIN_FILENO, TCSANOW, modes_to_restore);
    }
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static void handle_fatal_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGHUP, SIGTERM};
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++) {
        if (!signal_is_ignored(numbers[i])) {
            (void)signal(numbers[i], handler);
        }
    }
}

/* An open session restores the terminal's modes at a fatal signal. Without one, that falls to us. */
static const char *edit_line(struct terminal *terminal)
{
    const struct session *session = &terminal->shell->session;
    modes_to_restore = session->terminal;
    handle_fatal_signals(session->client ? SIG_DFL : restore_modes_and_die);
    signal_mask(SIG_BLOCK, SIGTSTP);
    int count = 0;
    const char *line = el_gets(terminal->editor, &count);
    signal_mask(SIG_UNBLOCK, SIGTSTP);
    handle_fatal_signals(SIG_DFL);
    return line;
}

/* The caller frees it. NULL at the end of input. */
static char *read_line(struct terminal *terminal)
{
    while (take_signal(terminal) != 0) {
        /* These were meant for the last command. */
    }
    el_resize(terminal->editor);
    update_prompt(terminal);
    terminal->line_cancelled = false;
    const char *line = edit_line(terminal);
    if (terminal->line_cancelled || !line) {
        (void)fputs(terminal->line_cancelled ? "^C\n" : "\n", stderr);
        return terminal->line_cancelled ? must_strdup("") : NULL;
    }
    return must_format("%.*s", (int)strcspn(line, "\n"), line);
}

static int open_signals(void)
{
    sigset_t signals = signal_set((const int[]){SIGINT, SIGWINCH, 0});
    (void)pthread_sigmask(SIG_BLOCK, &signals, NULL);
    (void)sigaddset(&signals, SIGTSTP);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

int shell_run_terminal(struct shell *shell)
{
    struct termios modes;
    (void)tcgetattr(STDIN_FILENO, &modes);
    shell->session.terminal = &modes;
    output_printf(stderr, "Connecting to %s\n", connect_servers(&shell->connect));
    if (!shell_connect(shell)) {
        return EXIT_FAILURE;
    }
    output_printf(stderr, "Type help for the commands. Tab completes commands and paths.\n");
    events_settle(&shell->events);
    events_show(&shell->events);

    struct terminal terminal = {.shell = shell, .signal_fd = open_signals()};
    open_editor(&terminal);
    for (char *line; !shell->done && (line = read_line(&terminal)); free(line)) {
        if (line[strspn(line, " \t")]) {
            history_file_add(&terminal.history, line);
            (void)shell_run_line(shell, line);
        }
    }
    shell_disconnect(shell); /* while `modes` is still there */
    el_end(terminal.editor);
    history_file_close(&terminal.history);
    buf_free(&terminal.prompt);
    (void)close(terminal.signal_fd);
    return EXIT_SUCCESS;
}
