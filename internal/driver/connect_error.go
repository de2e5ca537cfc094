package driver

// A ConnectError says that the wait for a first session ended before any server gave one.
type ConnectError struct {
	Ended   error // why the wait ended
	Reasons error // why each server failed, with any advice
}

func (e *ConnectError) Error() string { return e.Ended.Error() + ": " + e.Reasons.Error() }

func (e *ConnectError) Unwrap() []error { return []error{e.Ended, e.Reasons} }
