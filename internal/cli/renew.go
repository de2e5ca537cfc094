package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxFileSize = 4 << 20 // well above a bundle of every public authority

	// rereadWait is the longest that a dial waits for a file.
	rereadWait = 500 * time.Millisecond
)

// A credentialFile is a file that a flag names.
type credentialFile struct{ flag, name string }

// fileTexts holds the last good text of each credential file, by its flag. The guard starts
// from a copy, since by the time that it connects a file may be gone or a pipe drained.
type fileTexts struct {
	mu    sync.Mutex
	texts map[string]string
}

func (t *fileTexts) set(flag, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.texts == nil {
		t.texts = map[string]string{}
	}
	t.texts[flag] = text
}

func (t *fileTexts) all() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.texts)
}

// A renewable is a value that is made from files, which may be replaced while
// tenure runs. If the files turn bad, it keeps the last good value.
type renewable[T any] struct {
	files []credentialFile
	parse func(texts []string) (T, error) // gets one text for each file
	value atomic.Pointer[T]
	known *fileTexts

	reloading sync.Mutex // held during a reload; guards the fields below
	texts     []string   // what the files held when they were last read, good or bad
	complaint string     // the error that the last reload showed; empty if it succeeded
}

// renewing reads the files for the first time, unless their texts are known, and returns a
// function that gives their present value. It leaves out those whose flags were not given.
// If none is left, parse is never called and the value is zero.
func renewing[T any](known *fileTexts, parse func(texts []string) (T, error), files ...credentialFile) (current func() T, err error) {
	files = slices.DeleteFunc(files, func(f credentialFile) bool { return f.name == "" })
	r := &renewable[T]{files: files, parse: parse, known: known}
	r.value.Store(new(T))
	return r.current, r.load(func(i int) (string, error) {
		if text, ok := known.all()[files[i].flag]; ok {
			return text, nil
		}
		return files[i].read()
	})
}

// current reads the files again. If that hangs, as on a dead mount, it returns the
// last good value, and later calls neither read nor wait until that read ends.
func (r *renewable[T]) current() T {
	if r.reloading.TryLock() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer r.reloading.Unlock()
			r.reload()
		}()
		select {
		case <-done:
		case <-time.After(rereadWait):
		}
	}
	return *r.value.Load()
}

// reload reads the files again. It warns of a failure only once, however many dials meet it.
func (r *renewable[T]) reload() {
	err := r.load(func(i int) (string, error) { return r.files[i].reread(r.texts[i]) })
	if err == nil {
		r.complaint = ""
	} else if err.Error() != r.complaint {
		r.complaint = err.Error()
		say("%v; keeping the last good value", err)
	}
}

// load gets each file's text from read, and makes a new value if any text has changed.
func (r *renewable[T]) load(read func(file int) (string, error)) (err error) {
	texts := make([]string, len(r.files))
	for i := range texts {
		texts[i], err = read(i)
		if err != nil {
			return err
		}
	}
	if slices.Equal(texts, r.texts) {
		return nil
	}
	r.texts = texts
	value, err := r.parse(texts)
	if err != nil {
		return err
	}
	r.value.Store(&value)
	for i, file := range r.files {
		r.known.set(file.flag, texts[i])
	}
	return nil
}

// reread reads the file again, given the text that it last had. It returns that text
// for a pipe, which gives its content only once.
func (f credentialFile) reread(last string) (string, error) {
	info, err := os.Stat(f.name)
	if err == nil && !info.Mode().IsRegular() {
		return last, nil
	}
	return f.read()
}

func (f credentialFile) read() (string, error) {
	file, err := os.Open(f.name)
	if err != nil {
		return "", f.unreadable(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		err = fmt.Errorf("it is over %d MiB", maxFileSize>>20)
	}
	if err != nil {
		return "", f.unreadable(err)
	}
	return string(data), nil
}

// unreadable returns an error without the file's name, since the user may have given
// the secret itself in place of a name.
func (f credentialFile) unreadable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: cannot read the file: %w", f.flag, err)
}
