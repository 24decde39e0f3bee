program driver
    real(8) :: x = 1
    integer :: rounds, round, seen = 0, codes(0:7) = [0, 1, 2, 3, 4, 5, 0, 1]
    character(16) :: argument
    call get_command_argument(1, argument)
    read (argument, *) rounds
    call get_command_argument(2, argument)
    read (argument, *) n
    do round = 1, rounds
        call pair(x, n)
        call nest(x, n / 9, 3)
        call inlining(x, n)
        call threaded(x, n)
        call switching(x, n / 2, codes, seen)
    end do
end program
