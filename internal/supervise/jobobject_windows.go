package supervise

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A jobObject is a set of processes that their children join and cannot leave. The kernel ends
// them all if we die while it is open.
type jobObject struct{ handle windows.Handle }

func newJobObject() (jobObject, error) {
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return jobObject{}, err
	}
	j := jobObject{handle}
	err = j.setLimits(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
	if err != nil {
		j.close()
		return jobObject{}, err
	}
	return j, nil
}

func (j jobObject) setLimits(flags uint32) error {
	// The call takes the address as a number, so the value must not be on a stack, which can move.
	info := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	var pinner runtime.Pinner
	pinner.Pin(info)
	defer pinner.Unpin()
	info.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(j.handle, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)))
	return err
}

// addAndResume takes in a process that was started suspended, and lets it run.
func (j jobObject) addAndResume(pid uint32) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, pid)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	err = windows.AssignProcessToJobObject(j.handle, process)
	if err != nil {
		return err
	}
	return resume(pid)
}

// resume has to search for the process's threads, since os/exec keeps no handle to the first.
func resume(pid uint32) error {
	threads, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(threads)
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	err = windows.Thread32First(threads, &entry)
	for err == nil {
		if entry.OwnerProcessID == pid {
			err = resumeThread(entry.ThreadID)
		}
		if err == nil {
			err = windows.Thread32Next(threads, &entry)
		}
	}
	if errors.Is(err, windows.ERROR_NO_MORE_FILES) {
		return nil
	}
	return err
}

func resumeThread(id uint32) error {
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, id)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(thread)
	_, err = windows.ResumeThread(thread)
	return err
}

// terminate has no error, since we could only go on waiting for the job to be empty.
func (j jobObject) terminate() { _ = windows.TerminateJobObject(j.handle, 1) }

// accounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type accounting struct {
	_               [4]int64  // times
	_               [2]uint32 // page faults, and processes in all
	activeProcesses uint32
	_               uint32 // processes that broke a limit
}

func (j jobObject) empty() bool {
	info := new(accounting)
	var pinner runtime.Pinner // as in setLimits
	pinner.Pin(info)
	defer pinner.Unpin()
	err := windows.QueryInformationJobObject(j.handle, windows.JobObjectBasicAccountingInformation, uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)), nil)
	return err == nil && info.activeProcesses == 0
}

// close leaves the job's processes running.
func (j jobObject) close() {
	_ = j.setLimits(0)
	_ = windows.CloseHandle(j.handle)
}
