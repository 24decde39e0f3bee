! As shapes.c. The main program is in driver.f90, so that only `relax` is inlined.
subroutine pair(x, n)
    real(8) :: x
    do i = 1, 3 * n  ! [pair.heavy
        x = x * 0.5d0
        x = x + 1d0  ! pair.heavy]
    end do
    do i = 1, n  ! [pair.light
        x = x * 0.25d0
        x = x + 2d0  ! pair.light]
    end do
end subroutine

subroutine nest(x, n, m)
    real(8) :: x
    do i = 1, m  ! [nest.outer
        do j = 1, m  ! [nest.middle
            do k = 1, 3 * n  ! [nest.heavy
                x = x * 0.5d0 + 1d0  ! nest.heavy]
            end do
            x = x - j  ! nest.middle]
        end do
        do k = 1, m * n  ! [nest.light
            x = x * 0.25d0 + 2d0  ! nest.light]
        end do
        x = x - i  ! nest.outer]
    end do
end subroutine

subroutine inlining(x, n)
    real(8) :: x
    call relax(x, 3 * n)  ! inlining.call]
    do i = 1, n  ! [inlining.light
        x = x * 0.25d0 + 2d0  ! inlining.light]
    end do
contains
    subroutine relax(y, count)
        real(8) :: y
        integer :: count, k
        do k = 1, count  ! [inlining.heavy
            y = y * 0.5d0 + 1d0  ! inlining.heavy]
        end do
    end subroutine
end subroutine

subroutine threaded(x, n)
    real(8) :: x, y, total
    total = 0
    !$omp parallel private(y)
    y = x
    !$omp do
    do i = 1, 3 * n  ! [threaded.heavy
        y = y * 0.5d0 + 1d0  ! threaded.heavy]
    end do
    !$omp end do nowait
    !$omp do
    do i = 1, n  ! [threaded.light
        y = y * 0.25d0 + 2d0  ! threaded.light]
    end do
    !$omp end do nowait
    !$omp atomic
    total = total + y
    !$omp end parallel
    x = total
end subroutine

subroutine switching(x, n, codes, seen)
    real(8) :: x
    integer :: codes(0:7), seen
    do i = 1, 3 * n  ! [switching.heavy
        select case (codes(mod(i / 256, 8)))
        case (0); x = x / 3 + 3; seen = seen + 7
        case (1); x = x / 5 + 5; seen = ieor(seen, 9)
        case (2); x = x / 6 + 6; seen = seen * 3
        case (3); x = x / 7 + 7; seen = ishft(seen, -1)
        case (4); x = x / 9 + 9; seen = seen - i
        case (5); x = x / 10 + 10; seen = ior(seen, 4)  ! switching.heavy]
        end select
    end do
    do i = 1, n  ! [switching.light
        select case (codes(mod(i / 256, 8)))
        case (0); x = x / 23 + 23; seen = seen + 7
        case (1); x = x / 25 + 25; seen = ieor(seen, 9)
        case (2); x = x / 26 + 26; seen = seen * 3
        case (3); x = x / 27 + 27; seen = ishft(seen, -1)
        case (4); x = x / 29 + 29; seen = seen - i
        case (5); x = x / 30 + 30; seen = ior(seen, 4)  ! switching.light]
        end select
    end do
end subroutine
